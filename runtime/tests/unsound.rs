//! Unsound uses of tracers and chains must not compile.

#[test]
fn unsound_uses_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/unsound/*.rs");
}
