//! Getting the tools as a stranger would, and using them on a cluster. Nothing here runs on a GPU.

mod cargo;
mod dist;
mod mpi;

use std::path::Path;

use level_zero_tests::stack::{self, LOADERS};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run, files, root, scratch};

const POLL: &str = "zeContextGetStatus";
const TEXTS: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "NOTICE"];

/// `programs/traced.c`, compiled into `dir`, under the newest loader and with no driver.
fn traced(dir: &Path) -> Result<Run, Missing> {
    let program = stack::compile_c(include_str!("../../programs/traced.c"), dir)?;
    Ok(Run::new(program).loader(&stack::loader(LOADERS[LOADERS.len() - 1])?))
}

/// Uses both tools in `bin`, and each of the three libraries that zetrace carries.
fn assert_tools_work(bin: &Path, traced: &Run) {
    let zetrace = bin.join("zetrace");
    for mechanism in ["layer", "zel"] {
        let trace = Trace::default();
        let dir = trace.path();
        let options = [
            "run",
            "--softgpu",
            "--mechanism",
            mechanism,
            "-o",
            dir.to_str().unwrap(),
            "--",
        ];
        traced
            .clone()
            .args(["poll", "7"])
            .under(&zetrace, options)
            .success();
        let log = Run::new(&zetrace)
            .args(["log", "--only", POLL])
            .arg(dir)
            .success();
        assert_eq!(log.stdout.matches(POLL).count(), 7, "{log}");
    }

    let (out, committed) = (scratch(), root().join("generated"));
    Run::new(bin.join("level-zero-codegen"))
        .arg("--out")
        .arg(out.path())
        .success();
    assert_eq!(files(out.path()), files(&committed));
    for file in files(&committed) {
        let [ours, theirs] = [out.path(), &committed].map(|dir| read(&dir.join(&file)));
        assert!(ours == theirs, "{file:?} differs");
    }
}

#[track_caller]
fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}
