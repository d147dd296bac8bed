//! Every command on the sample of format 1.

use level_zero_tests::{Run, root, scratch};

#[test]
fn each_new_command_works_and_says_what_the_format_lacks() {
    let (sample, work) = (
        root().join("tracer/format/tests/samples/version-1"),
        scratch(),
    );
    let zetrace = Run::new(env!("CARGO_BIN_EXE_zetrace")).dir(work.path());
    for (words, shown) in [
        ("report --shapes", "4×1×1 groups of 32×1×1  tick"),
        ("report --by site", "(no call stack)"),
        ("report --by range", "(outside all ranges)"),
        ("report --by device", "== device 0xe0 on node1 =="),
        ("analyze", "No finding."),
        ("memory", "No recorded call allocated memory."),
        ("export -o out.sqlite", ""),
        ("export -o out.folded", ""),
    ] {
        let outcome = zetrace
            .clone()
            .args(words.split(' '))
            .arg(&sample)
            .success();
        assert!(outcome.stdout.contains(shown), "{outcome}");
        assert!(
            outcome.to_string().contains("has format 1, which lacks"),
            "{outcome}"
        );
    }
    assert_eq!(
        std::fs::read_to_string(work.path().join("out.folded")).unwrap(),
        "tick 500\n"
    );
    let diff = zetrace
        .clone()
        .arg("diff")
        .args([&sample, &sample])
        .success();
    assert!(diff.stdout.contains("+0.0%"), "{diff}");
    let log = zetrace.arg("log").arg(&sample).success();
    assert!(
        log.stdout.contains("LaunchKernel(hKernel: 0xb0 \"tick\")"),
        "{log}"
    );
}
