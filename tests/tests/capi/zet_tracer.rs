//! `zetTracerExp`, restored, beside the real one in driver 24.35.

use level_zero_tests::stack;
use level_zero_tests::{Missing, Run, need};

use crate::{COMMON, OURS_ONLY, SUITE, compiled, newest_loader};

const VARIABLE: &str = "ZET_ENABLE_API_TRACING_EXP";
const RESTORED: [&str; 1] = ["--zet-tracer"];

fn suite() -> Result<Run, Missing> {
    Ok(Run::new(compiled("zet", SUITE, &["-DZET".as_ref()])?))
}

/// A newer loader prints a notice of its own when it finds the variable.
fn printed(run: &Run) -> String {
    let stdout = run.success().stdout;
    stdout.lines().filter(|it| !it.contains(VARIABLE)).collect()
}

#[test]
fn suite_gives_the_same_on_the_old_real_driver_and_restored_on_the_new_one() {
    let ([current, legacy], suite) = (need!(stack::real_drivers()), need!(suite()));
    let (old, new) = (
        suite.clone().real_driver(&legacy),
        suite.real_driver(&current),
    );
    for case in COMMON {
        let real = printed(&old.clone().env(VARIABLE, "1").arg(case));
        assert_eq!(
            printed(&new.clone().arg(case).exec(RESTORED)),
            real,
            "{case}"
        );
    }

    let created = |run: Run| printed(&run.arg("try_to_create"));
    assert_eq!(created(new.clone().env(VARIABLE, "1")), "0x78000003");
    assert_eq!(
        created(new.env(VARIABLE, "0").exec(RESTORED)),
        created(old.clone())
    );
    // The old driver keeps its own tracer, which cannot be enabled again in a call.
    old.clone().arg("order").exec(RESTORED).success();
    assert_eq!(
        old.arg("enabled_again_in_a_call")
            .exec(RESTORED)
            .output()
            .status
            .code(),
        Some(1)
    );
}

#[test]
fn it_is_restored_under_each_loader_and_prints_nothing() {
    for loader in need!(stack::loaders()) {
        let run = need!(suite())
            .loader(&loader)
            .softgpu("newest")
            .exec(RESTORED);
        let outcome = run.clone().arg("state").success();
        assert_eq!(
            (&*outcome.stdout, &*outcome.stderr),
            ("own own own own \n", "")
        );
        if loader.version == "1.33.1" {
            for case in OURS_ONLY
                .into_iter()
                .chain(["destroyed_beside_a_blocked_call"])
            {
                run.clone().arg(case).success();
            }
        }
    }
}

#[test]
fn each_tracer_sees_only_its_own_driver() {
    for loader in [need!(stack::loader("1.21.2")), need!(newest_loader())] {
        for personas in [["newest", "25.40"], ["newest", "24.35"]] {
            let run = need!(suite()).loader(&loader).softgpus(&personas);
            run.arg("one_for_each_driver").exec(RESTORED).success();
        }
    }
}
