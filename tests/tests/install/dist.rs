//! `cargo xtask dist`.

use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, files, need, program, scratch};

use crate::{TEXTS, assert_tools_work, read, traced};

#[test]
fn tarball_unpacks_into_a_prefix_that_works() {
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

    let share = |path: &str| read(&prefix.join("share").join(path));
    for text in TEXTS.into_iter().chain(["docs/zetrace.md"]) {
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
