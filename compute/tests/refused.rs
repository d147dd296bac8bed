//! Uses that could touch memory which the device still works on must not compile.

#[test]
fn unsound_uses_do_not_compile() {
    level_zero_tests::need!(level_zero_tests::slow_tests());
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
