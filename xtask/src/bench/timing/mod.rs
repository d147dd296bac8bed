//! Device timing beside Intel PTI, on C programs and the software GPU.

pub(super) mod launch;
pub(super) mod scale;
pub(super) mod scenarios;

use std::path::PathBuf;

use anyhow::Result;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, LOADERS};
use level_zero_tests::{Run, TempDir, scratch};

const SCENARIOS: &str = include_str!("../../../../tests/programs/scenarios.c");
const WITH_PTI: &str = include_str!("../../../../tests/programs/pti.c");
const TIMED_CASES: &str = include_str!("../../../../tests/programs/timed_cases.c");
const PTI: &str = "Intel PTI 1.2.0";

struct Rig {
    /// The program alone.
    bare: Run,
    /// The program with PTI in each of its modes: local, which is its default, full and hybrid.
    pti: [Run; 3],
    /// `timed_cases.c`, alone.
    cases: Run,
    driver: PathBuf,
    zetrace: PathBuf,
    dir: TempDir,
}

impl Rig {
    fn new(persona: &str) -> Result<Self> {
        let libraries = stack::part("clients")?.join("clients/lib");
        let loader = stack::loader(LOADERS[LOADERS.len() - 1])?;
        let driver = build::release("level-zero-softgpu", Artefact::Cdylib("ze_softgpu"));
        let dir = scratch();
        let program = |name: &str, source: &str| -> Result<Run> {
            let folder = dir.path().join(name);
            std::fs::create_dir(&folder)?;
            let run = Run::new(stack::compile_c(source, &folder)?);
            let run = run.libraries(&libraries).loader(&loader).drivers([&driver]);
            let run = run.timeout(std::time::Duration::from_secs(600));
            Ok(run.env("SOFTGPU_PERSONA", persona))
        };
        let pti = program("pti", &[SCENARIOS, WITH_PTI].concat())?;
        let pti = pti.env("PTI_LIBRARY", libraries.join("libpti_view.so.1"));
        let in_mode = |mode| {
            let run = pti.clone().env("ZE_ENABLE_TRACING_LAYER", "1");
            run.env("PTI_COLLECTION_MODE", mode)
        };
        Ok(Self {
            bare: program("bare", SCENARIOS)?,
            cases: program("cases", TIMED_CASES)?,
            driver,
            pti: [pti.clone(), in_mode("0"), in_mode("1")],
            zetrace: build::release("zetrace", Artefact::Bin("zetrace")),
            dir,
        })
    }

    /// Has `zetrace run` start the program. Each run replaces the recording.
    fn traced(&self, run: Run, options: &[&str]) -> Run {
        let recording = self.dir.path().join("recording");
        let recording = recording.to_string_lossy();
        let words = ["run", "--quiet", "--force", "-o", &recording];
        run.under(&self.zetrace, [&words, options, &["--"]].concat())
    }

    /// Prepares to read the last recording.
    fn read(&self, command: &str) -> Run {
        let run = Run::new(&self.zetrace).arg(command);
        run.arg(self.dir.path().join("recording"))
    }
}
