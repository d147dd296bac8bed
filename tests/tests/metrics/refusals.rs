//! Where metrics cannot work, zetrace says why, and does not start the program.

use std::os::unix::fs::PermissionsExt;

use level_zero_tests::zetrace::{binary, zetrace};
use level_zero_tests::{Run, need, scratch, stack};

use crate::{assert_has, loader, program};

#[track_caller]
fn assert_refused(zetrace: Run, options: &[&str], parts: &[&str]) {
    let dir = scratch();
    let run = zetrace
        .arg("run")
        .args(options)
        .args(["--", "touch", "started"]);
    let outcome = run.dir(dir.path()).output();
    assert!(matches!(outcome.status.code(), Some(1 | 2)), "{outcome}");
    parts.iter().for_each(|it| assert_has(&outcome.stderr, it));
    for made in ["started", "touch.zetrace"] {
        assert!(!dir.path().join(made).exists(), "{outcome}");
    }
}

#[test]
fn each_obstacle_is_named_with_its_cure() {
    let needs = [
        "libigdmd.so.1",
        "`render`",
        "sysctl dev.xe.observation_paranoid=0",
    ];
    for (options, parts) in [
        (
            &["--softgpu", "--metrics=Basic"][..],
            &["\"Basic\"; the known ones are ComputeBasic, MemoryProfile\n"][..],
        ),
        (
            &["--softgpu=24.35", "--sample=x"],
            &["ComputeBasic, MemoryProfile, EuStallSampling"],
        ),
        (
            &["--softgpu=+metrics=none", "--metrics=ComputeBasic"],
            &needs,
        ),
        (
            &["--softgpu=+metrics=denied", "--sample=ComputeBasic"],
            &needs[1..],
        ),
        (
            &[
                "--softgpu",
                "--metrics=ComputeBasic",
                "--sample=ComputeBasic",
            ],
            &["separate runs"],
        ),
        (&["--sample=ComputeBasic:5"], &["from 1us to 4s"]),
        (
            &["--metrics=ComputeBasic", "--host-only"],
            &["cannot be used with"],
        ),
    ] {
        assert_refused(zetrace([""; 0]).loader(&need!(loader())), options, parts);
    }
}

#[test]
fn second_driver_that_would_not_start_is_not_sacrificed() {
    let run = zetrace([""; 0]).loader(&need!(loader()));
    let run = run.softgpus(&["newest", "newest+metrics=none"]);
    assert_refused(
        run,
        &["--metrics=ComputeBasic"],
        &["under ZET_ENABLE_METRICS=1", "libigdmd.so.1"],
    );
}

/// These drivers need the C library that they were built with. So a copy of zetrace gets that library's dynamic linker.
#[test]
fn real_drivers_with_no_gpu_are_refused_before_the_variable_can_harm_a_program() {
    const LINKER: &[u8] = b"/lib64/ld-linux-x86-64.so.2";
    for driver in need!(stack::real_drivers()) {
        // The control: the variable does harm.
        let harmed = need!(program("scenarios"))
            .real_driver(&driver)
            .arg("never-executed");
        let harmed = harmed.env("ZET_ENABLE_METRICS", "1").output();
        assert!(
            harmed.status.code().is_none() || harmed.stderr.contains("zeInit"),
            "{harmed}"
        );

        let (dir, system) = (
            tempfile::tempdir_in("/tmp").unwrap(),
            driver.library.parent().unwrap(),
        );
        let (linker, copy) = (dir.path().join("ld"), dir.path().join("zetrace"));
        std::os::unix::fs::symlink(system.join("ld-linux-x86-64.so.2"), &linker).unwrap();
        let (mut bytes, mut name) = (
            std::fs::read(binary()).unwrap(),
            linker.into_os_string().into_encoded_bytes(),
        );
        name.resize(LINKER.len(), 0);
        let at = bytes
            .windows(LINKER.len())
            .position(|it| it == LINKER)
            .unwrap();
        bytes[at..at + LINKER.len()].copy_from_slice(&name);
        // Another process writes it: a child of ours that inherited the descriptor would make the file busy.
        std::fs::write(dir.path().join("bytes"), bytes).unwrap();
        Run::new("cp")
            .arg(dir.path().join("bytes"))
            .arg(&copy)
            .success();
        std::fs::set_permissions(&copy, PermissionsExt::from_mode(0o700)).unwrap();

        let settings = Run::new("true").real_driver(&driver).command();
        let variables = settings
            .get_envs()
            .filter_map(|(name, it)| Some((name, it?)));
        let run = variables
            .fold(Run::new(copy), |run, it| run.env(it.0, it.1))
            .libraries(system);
        let cause = match driver.name {
            "current" => "under ZET_ENABLE_METRICS=1 the loader or a driver crashed",
            _ => "under ZET_ENABLE_METRICS=1 the Level Zero driver did not start",
        };
        for option in ["--metrics=ComputeBasic", "--sample=ComputeBasic"] {
            assert_refused(
                run.clone(),
                &[option],
                &[cause, "libigdmd.so.1", "`render`", "sysctl"],
            );
        }
    }
}
