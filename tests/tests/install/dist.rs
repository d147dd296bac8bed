//! `cargo xtask dist`.

use std::path::Path;

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, LOADERS};
use level_zero_tests::{Missing, Run, files, need, program, readme, scratch, slow_tests};

use crate::{TEXTS, assert_tools_work, read, traced};

#[test]
fn tarball_unpacks_into_a_prefix_that_works() {
    need!(slow_tests());
    let (work, out, prefix) = (scratch(), scratch(), scratch());
    let (traced, tar, bash) = (
        need!(traced(work.path())),
        need!(program("tar")),
        need!(program("bash")),
    );
    let xtask = Run::new(build::debug(Artefact::Bin("xtask")));
    let dist = xtask.args(["dist", "--debug", "--out"]).arg(out.path());
    let printed = dist
        .timeout(std::time::Duration::from_secs(900))
        .success()
        .stdout;
    assert_eq!(files(out.path()).len(), 1);
    let prefix = prefix.path();
    Run::new(tar)
        .args(["-xf", printed.trim_end(), "--strip-components=1"])
        .dir(prefix)
        .success();

    assert_tools_work(&prefix.join("bin"), &traced);
    traced
        .drivers([prefix.join("lib/libze_softgpu.so")])
        .success();

    need!(assert_c_tools_work(prefix));
    need!(assert_readmes_path_for_c_works(printed.trim_end()));

    let share = |path: &str| read(&prefix.join("share").join(path));
    for text in TEXTS.into_iter().chain(["docs/reference/zetrace.md"]) {
        assert_eq!(
            share(&format!("doc/level-zero/{text}")),
            read(&level_zero_tests::root().join(text))
        );
    }
    assert!(share("man/man1/zetrace.1").contains(r"zetrace\-run(1)"));
    assert!(share("man/man1/zetrace-run.1").contains(r"\-\-softgpu"));
    assert!(share("zsh/site-functions/_zetrace").starts_with("#compdef zetrace"));
    assert!(share("fish/vendor_completions.d/zetrace.fish").contains("-l softgpu"));
    assert!(share("man/man1/level-zero-codegen.1").contains(r"\-\-api\-version"));
    for script in [
        "bash-completion/completions/level-zero-codegen",
        "fish/vendor_completions.d/level-zero-codegen.fish",
        "zsh/site-functions/_level-zero-codegen",
    ] {
        assert!(share(script).contains("api-version"), "{script}");
    }
    let complete = r#"
        source share/bash-completion/completions/zetrace
        COMP_WORDS=(zetrace run --soft) COMP_CWORD=2
        _zetrace zetrace --soft run
        echo "${COMPREPLY[@]}"
        source share/bash-completion/completions/level-zero-codegen
        COMP_WORDS=(level-zero-codegen --api) COMP_CWORD=1
        registered=($(complete -p level-zero-codegen))
        ${registered[-2]} level-zero-codegen --api level-zero-codegen
        echo "${COMPREPLY[@]}""#;
    let offered = Run::new(bash).args(["-c", complete]).dir(prefix).success();
    assert_eq!(offered.stdout, "--softgpu\n--api-version\n");
}

fn assert_readmes_path_for_c_works(tarball: &str) -> Result<(), Missing> {
    let clone = readme::FakeClone::default().with_app()?;
    let script = readme::block("Use it from C", "sh");
    let run = clone.shell(&script, "xtask dist", r#"echo "$TARBALL""#);
    let run = run.env("CPATH", stack::headers()?.parent().unwrap());
    let outcome = run.env("TARBALL", tarball).success();
    assert!(outcome.stderr.contains("tick: 10 us\n"), "{outcome}");
    Ok(())
}

/// `kernel void tick(global uint *, uint) {}`
const SPIRV: [u32; 47] = [
    0x0723_0203,
    0x0001_0000,
    0,
    9,
    0,
    0x0002_0011,
    4,
    0x0002_0011,
    6,
    0x0003_000e,
    2,
    2,
    0x0005_000f,
    6,
    5,
    0x6b63_6974,
    0,
    0x0002_0013,
    1,
    0x0004_0015,
    2,
    32,
    0,
    0x0004_0020,
    3,
    5,
    2,
    0x0005_0021,
    4,
    1,
    3,
    2,
    0x0005_0036,
    1,
    5,
    0,
    4,
    0x0003_0037,
    3,
    6,
    0x0003_0037,
    2,
    7,
    0x0002_00f8,
    8,
    0x0001_00fd,
    0x0001_0038,
];

/// Builds the three examples as their heads say, and runs them. Uses both layers as an installation does.
fn assert_c_tools_work(prefix: &Path) -> Result<(), Missing> {
    let (cmake, loader) = (
        program("cmake")?,
        stack::loader(LOADERS[LOADERS.len() - 1])?,
    );
    let (examples, headers) = (
        prefix.join("share/doc/level-zero/examples"),
        stack::headers()?,
    );
    let headers = headers.parent().unwrap();
    program("pkg-config")?;
    for name in ["count_launches", "kernel_metrics", "kernel_times", "launch"] {
        let source = read(&examples.join(name).with_extension("c"));
        assert!(source.lines().count() < 80, "{name}");
        let command = source.lines().find_map(|it| it.strip_prefix("//   cc "));
        let Some(command) = command else { continue };
        let run = Run::new("sh")
            .args(["-c", &format!("cc -Wall -Wextra -Werror {command}")])
            .dir(&examples);
        run.env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))
            .env("CPATH", headers)
            .success();
    }
    let (cmake, define) = (Run::new(cmake).dir(&examples), |name: &str, path: &Path| {
        format!("-D{name}={}", path.display())
    });
    let settings = [
        define("CMAKE_PREFIX_PATH", prefix),
        define("LEVEL_ZERO_INCLUDE_DIR", headers),
        define("ZE_LOADER", &loader.library()),
    ];
    let flags = "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined";
    cmake
        .clone()
        .args(["-S", ".", "-B", "build", flags])
        .args(settings)
        .success();
    cmake.args(["--build", "build"]).success();
    std::fs::write(
        examples.join("tick.spv"),
        SPIRV.map(u32::to_ne_bytes).concat(),
    )
    .unwrap();

    let with = |program: &str, persona: &str| {
        let run = Run::new(examples.join("build").join(program))
            .args(["tick.spv", "tick"])
            .dir(&examples);
        let run = run.loader(&loader).libraries(prefix.join("lib"));
        run.softgpu(&format!("{persona}+kernel-time=250000"))
    };
    for (persona, route, function) in [
        ("26.31", "table", "WithArguments"),
        ("25.40", "by name", "WithArguments"),
        ("25.18", "emulated", ""),
        ("24.35", "missing", ""),
    ] {
        for program in ["launch", "launch_static"] {
            let outcome = with(program, persona)
                .env("LD_PRELOAD", "./count_launches.so ./kernel_times.so")
                .success();
            assert_eq!(outcome.stdout, format!("launched; the route is: {route}\n"));
            assert_eq!(
                outcome.stderr,
                format!("tick: 250 us\n1 zeCommandListAppendLaunchKernel{function}\n"),
                "{outcome}"
            );
        }
    }

    let dir = scratch();
    for (flags, folder, variables) in [
        ("-DZEL", "tracing-layer", &["ZE_ENABLE_TRACING_LAYER"][..]),
        (
            "-DZET",
            "zet-tracer",
            &["ZE_ENABLE_VALIDATION_LAYER", "ZET_ENABLE_API_TRACING_EXP"],
        ),
    ] {
        let suite = stack::compile_c_with(
            include_str!("../../programs/tracer_suite.c"),
            dir.path(),
            &[flags.as_ref()],
        )?;
        // Unlike conda's, this loader has no RPATH that would lead it to Intel's layers.
        let real = stack::RealDriver::current()?;
        let run = Run::new(suite)
            .arg("enabled_again_in_a_call")
            .real_driver(&real);
        let run = run.libraries(prefix.join("lib/level-zero-rs").join(folder));
        variables
            .iter()
            .fold(run, |run, name| run.env(name, "1"))
            .success();
    }
    Ok(())
}
