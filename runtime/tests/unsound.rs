//! Unsound uses of tracers and chains must not compile.

#[test]
fn unsound_uses_do_not_compile() {
    level_zero_tests::need!(level_zero_tests::slow_tests());
    trybuild::TestCases::new().compile_fail("tests/unsound/*.rs");
}

#[test]
fn struct_extends_only_what_the_spec_names() {
    use level_zero::{api::sys::Extends, ze};

    // An inherent constant hides a trait's, where its bound holds.
    struct Probe<T>(T);
    impl<T: Extends<ze::DeviceProperties>> Probe<T> {
        const EXTENDS: bool = true;
    }
    trait Otherwise {
        const EXTENDS: bool = false;
    }
    impl<T> Otherwise for T {}

    let answers = [
        Probe::<ze::DeviceIpVersionExt>::EXTENDS,
        Probe::<ze::FenceDesc>::EXTENDS,
    ];
    assert_eq!(answers, [true, false]);
}
