//! `zetrace analyze` and `zetrace diff`.

use level_zero_tests::need;
use serde_json::json;

use super::{columns, json, line_of, record};

const PERSONA: &str = "newest+kernel-time=1000000";

#[test]
fn each_habit_gives_its_one_finding_at_its_line_and_its_cure_gives_none() {
    for (case, more, rule, subject) in [
        ("idle", " 20000", "idle-device", "GPU 0"),
        (
            "tiny",
            "",
            "tiny-copies",
            "zeCommandListAppendMemoryCopy(H2D)",
        ),
        (
            "pageable",
            "",
            "pageable-copies",
            "zeCommandListAppendMemoryCopy(M2D)",
        ),
        ("allocation", "", "allocation-in-loop", "device memory"),
        ("groups", "", "small-groups", "stencil"),
        ("polling", " 3000", "busy-polling", "zeEventQueryStatus"),
        ("builds", "", "repeated-builds", "zeModuleCreate"),
    ] {
        // A debug build unwinds too slowly for its polls to count as busy.
        let options = if case == "polling" {
            &[][..]
        } else {
            &["--stacks"]
        };
        let trace = need!(record(&format!("{case} 1{more}"), PERSONA, options));
        let findings = &json(&trace, "analyze")["findings"];
        assert_eq!(
            columns(findings, &["rule", "subject"]),
            json!([[rule, subject]]),
            "{findings}"
        );
        assert!(findings[0]["wasted_ns"].as_u64() > Some(0), "{findings}");
        let text = trace.command("analyze").success().stdout;
        assert!(
            text.contains(findings[0]["advice"].as_str().unwrap()),
            "{text}"
        );
        if !options.is_empty() {
            assert_eq!(findings[0]["site"]["line"], line_of(case), "{findings}");
            assert!(
                text.contains(&format!("main.c:{}\n", line_of(case))),
                "{text}"
            );
        }

        let cured = need!(record(&format!("{case} 0{more}"), PERSONA, &[]));
        assert_eq!(json(&cured, "analyze")["findings"], json!([]), "{case}");
        assert!(
            cured
                .command("analyze")
                .success()
                .stdout
                .starts_with("No finding.\n")
        );
    }
}

#[test]
fn idle_time_says_where_the_host_was() {
    let delayed = ["--inject", "zeKernelSetGroupSize:delay=100ms:when=3+"];
    for (words, options, place) in [
        ("idle 1 100000", &[][..], "outside Level Zero"),
        ("idle 1 0", &delayed, "inside zeKernelSetGroupSize"),
    ] {
        let finding = &json(&need!(record(words, PERSONA, options)), "analyze")["findings"][0];
        let (evidence, figures) = (
            finding["evidence"][1].as_str().unwrap(),
            &finding["figures"],
        );
        assert!(
            evidence.contains(&format!(" was {place} for ")),
            "{finding}"
        );
        let there_ns = if options.is_empty() {
            &figures["outside_ns"]
        } else {
            &figures["inside"][0]["idle_ns"]
        };
        assert!(there_ns.as_u64() > Some(390_000_000), "{finding}");
        assert!(
            finding["wasted_ns"].as_u64() >= there_ns.as_u64() && figures["gaps"] == 4,
            "{finding}"
        );
    }
}

#[test]
fn diff_fails_for_a_kernel_that_became_slower_than_the_limit() {
    let [old, new] = [1_000_000, 1_500_000]
        .map(|ns| record("groups 0", &format!("newest+kernel=stencil:{ns}"), &[]));
    let (old, new) = (need!(old), need!(new));
    for (limit, status) in [("49", 1), ("51%", 0)] {
        let outcome = old
            .command("diff")
            .arg(new.path())
            .args(["--fail-above", limit])
            .output();
        assert_eq!(outcome.status.code(), Some(status), "{outcome}");
        assert!(outcome.stdout.contains("+50.0%"), "{outcome}");
        assert_eq!(outcome.stderr.contains("stencil"), status == 1, "{outcome}");
    }
    new.command("diff")
        .arg(old.path())
        .arg("--fail-above=1")
        .success();
}

#[test]
fn shapes_have_the_properties_that_the_driver_gives() {
    let report = json(&need!(record("groups 1", PERSONA, &[])), "report --shapes");
    let rows = columns(
        &report["device"],
        &["name", "groups", "group_size", "spill_bytes", "jit"],
    );
    let expected = json!([
        ["stencil", [4096, 1, 1], [1, 1, 1], 0, true],
        ["single", [1, 1, 1], [1, 1, 1], 0, true]
    ]);
    assert_eq!(rows, expected);
    assert!(
        report["device"][0]["simd_width"].as_u64() >= Some(8),
        "{report}"
    );
    let device = &report["devices"][0];
    assert!(
        device["label"] == "GPU 0" && device["pci"].as_str().is_some_and(|it| it.len() == 12),
        "{device}"
    );
}
