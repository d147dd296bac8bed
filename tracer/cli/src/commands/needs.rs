//! `zetrace needs`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use level_zero::api::{OfferRoute, SPEC_RELEASE};
use level_zero::{ApiId, DriverRelease, Version, ze};
use serde_json::json;
use zetrace_format::Call;

use crate::launch::elf::Elf;
use crate::recording::{self, Analysis, Scan, ThreadRef, WindowArgs};
use crate::text::{self, Format};

/// Tell the oldest spec version and Intel GPU driver that have a program's functions
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A recording, or a program or library that is linked to the loader
    #[arg(value_name = "DIR|BINARY")]
    path: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    #[command(flatten)]
    window: WindowArgs,
}

/// The C names of the functions that a program uses.
#[derive(Default)]
struct Uses {
    needed: BTreeSet<String>,
    /// A program that was told "unsupported" every time has shown that it runs without them.
    refused: BTreeSet<String>,
    /// A newer loader's functions, whose calls are not in the recording.
    unseen: recording::Unseen,
    /// A linked function goes through the loader's tables, so a driver's offer by name is no help.
    is_linked: bool,
}

impl Uses {
    fn of_binary(path: &Path) -> Result<Self> {
        let is_api = |name: &&str| {
            let start = name.find(|it: char| it.is_ascii_uppercase()).unwrap_or(0);
            ["ze", "zes", "zet", "zer"].contains(&&name[..start])
        };
        let file = Elf::open(path)?;
        let imports = file.imports().into_iter().filter(is_api);
        let needed: BTreeSet<_> = imports.map(str::to_owned).collect();
        ensure!(
            !needed.is_empty(),
            "{path:?} is linked to no Level Zero function; if it opens the loader as it runs, as SYCL does, record it with `zetrace run` and give the recording"
        );
        Ok(Self {
            needed,
            is_linked: true,
            ..Self::default()
        })
    }

    fn of_recording(dir: &Path, window: WindowArgs) -> Result<Self> {
        let (scan, mut uses) = (
            Scan::open(dir, window)?.printing_warnings(),
            Self::default(),
        );
        scan.each_process(|process| {
            let (path, functions) = (&process.path, &process.schema().functions);
            let mut seen = Outcomes(vec![Outcome::default(); functions.len()]);
            scan.read(&process, &mut seen)?;
            if process.dropped > 0 {
                scan.warn(format!(
                    "{path:?} lacks calls that found no room, which may need more"
                ));
            }
            for (function, Outcome { served, refused }) in functions.iter().zip(seen.0) {
                uses.needed.extend(served.then(|| function.name.clone()));
                uses.refused.extend(refused.then(|| function.name.clone()));
            }
            Ok(())
        })?;
        uses.refused.retain(|name| !uses.needed.contains(name));
        uses.unseen = scan.unseen()?;
        // They tell of filters and pauses, and of why a recording is empty.
        let mut notes = BTreeSet::from_iter(uses.unseen.note().into_iter().chain(window.note()));
        for cause in &uses.unseen.causes {
            scan.warn(cause.clone());
        }
        for loss in scan.each_run(|run| notes.extend(run.notes))? {
            scan.warn(loss);
        }
        scan.finish();
        for note in notes {
            let _ = writeln!(io::stderr(), "note: {}", text::escape_controls(&note));
        }
        let is_empty = uses.needed.is_empty() && uses.refused.is_empty();
        ensure!(!is_empty, "{dir:?} holds no call");
        Ok(uses)
    }

    fn is_offered(&self, id: ApiId, release: DriverRelease) -> bool {
        let mut offers = id.offers().iter().filter(|it| it.includes(release));
        offers.any(|it| it.route == OfferRoute::Table || !self.is_linked)
    }
}

/// Whether a function was ever served, and whether it was ever refused.
#[derive(Clone, Default)]
struct Outcome {
    served: bool,
    refused: bool,
}

/// The outcome of each function in a process's schema.
struct Outcomes(Vec<Outcome>);

impl Analysis for Outcomes {
    #[inline]
    fn call(&mut self, _: ThreadRef, call: &Call<'_>) -> Result<()> {
        let outcome = &mut self.0[call.function];
        if is_refused(call) {
            outcome.refused = true;
        } else {
            outcome.served = true;
        }
        Ok(())
    }

    fn unfinished_call(&mut self, _: ThreadRef, call: &Call<'_>) -> Result<()> {
        self.0[call.function].served = true;
        Ok(())
    }
}

/// Whether the result is one that a loader gives for a function which the driver lacks.
fn is_refused(call: &Call<'_>) -> bool {
    let (Some(end), true) = (call.end, call.is_error()) else {
        return false;
    };
    let id = ApiId::from_name(&call.signature().name);
    // A function that returns a value has no other way to refuse.
    if id.is_some_and(|id| id.returns().name() != "ze_result_t") {
        return true;
    }
    match ze::Result(end.result as u32) {
        ze::Result::ERROR_UNSUPPORTED_FEATURE | ze::Result::ERROR_UNSUPPORTED_VERSION => true,
        // A loader with several drivers answers so. Every driver has `zeInit`.
        ze::Result::ERROR_UNINITIALIZED => id != Some(ApiId::zeInit),
        _ => false,
    }
}

/// A function's name, and where it first appeared.
fn with_origin(name: &str) -> String {
    let Some(id) = ApiId::from_name(name) else {
        return name.to_owned();
    };
    let driver = match id.first_driver() {
        Some(release) => format!("Intel GPU driver {release}"),
        None => "no Intel GPU driver".to_owned(),
    };
    format!("{name}: spec {}, {driver}", id.availability().since())
}

/// The answer. Each list holds C names.
struct Needs<'a> {
    spec: (Version, Vec<&'a str>),
    /// With no release, the list holds functions that no one release has together.
    driver: (Option<DriverRelease>, Vec<&'a str>),
    /// The last release that will do, if later ones have withdrawn a function.
    last_driver: Option<(DriverRelease, Vec<&'a str>)>,
    unknown: Vec<&'a str>,
}

impl<'a> Needs<'a> {
    fn new(uses: &'a Uses) -> Self {
        let names = uses.needed.iter().map(String::as_str);
        let ids: Vec<_> = names.clone().filter_map(ApiId::from_name).collect();
        let those = |test: &dyn Fn(ApiId) -> bool| -> Vec<_> {
            ids.iter()
                .filter(|&&id| test(id))
                .map(|id| id.name())
                .collect()
        };
        let since = |id: ApiId| id.availability().since();
        let first = Version::new(1, 0);
        let spec = ids.iter().copied().map(since).max().unwrap_or(first);
        let decides = |id: ApiId| spec > first && since(id) == spec;

        let lacking = |release| those(&|id| !uses.is_offered(id, release));
        let mut fitting = DriverRelease::all().filter(|&it| lacking(it).is_empty());
        let (oldest, newest) = (fitting.clone().next(), fitting.next_back());
        let deciding = match oldest {
            Some(oldest) => DriverRelease::all().rfind(|&it| it < oldest).map(lacking),
            None => DriverRelease::all().rev().map(lacking).min_by_key(Vec::len),
        };
        let withdrawn = |last| Some((last, lacking(DriverRelease::all().find(|&it| it > last)?)));
        Self {
            spec: (spec, those(&decides)),
            driver: (oldest, deciding.unwrap_or_default()),
            last_driver: newest.and_then(withdrawn),
            unknown: names.filter(|it| ApiId::from_name(it).is_none()).collect(),
        }
    }
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let uses = match self.path.is_dir() {
            true => Uses::of_recording(&self.path, self.window)?,
            false => Uses::of_binary(&self.path)?,
        };
        let Needs {
            spec,
            driver,
            last_driver,
            unknown,
        } = Needs::new(&uses);
        let refused: Vec<_> = uses.refused.iter().map(String::as_str).collect();
        let unseen: Vec<_> = uses.unseen.used.iter().map(String::as_str).collect();
        let mut out = io::stdout().lock();
        if let Format::Json = self.format {
            let last = last_driver.map(|it| json!({"release": it.0.name(), "decided_by": it.1}));
            let answer = json!({
                "functions": uses.needed,
                "spec": {"version": spec.0.to_string(), "decided_by": spec.1},
                "driver": {"release": driver.0.map(|it| it.name()), "decided_by": driver.1},
                "last_driver": last,
                "unknown": unknown,
                "refused": refused,
                "unseen": unseen,
            });
            text::write_json(&mut out, &answer)?;
            return Ok(writeln!(out)?);
        }

        let mut section = |title: &str, names: &[&str]| {
            writeln!(out, "{title}")?;
            names
                .iter()
                .try_for_each(|name| writeln!(out, "  {}", text::escape_controls(name)))
        };
        section(&format!("Functions: {}", uses.needed.len()), &[])?;
        // An answer that leaves functions out is only a lower bound.
        let caveat = match unknown.is_empty() && unseen.is_empty() {
            true => "",
            false => ", for the functions that zetrace knows",
        };
        section(&format!("Spec: {} or later{caveat}", spec.0), &spec.1)?;
        let release = match driver.0 {
            Some(it) if it == DriverRelease::OLDEST => {
                format!("{it}, the oldest that zetrace knows, will do")
            }
            Some(it) => format!("{it} or later"),
            None => format!(
                "none up to {} has them all; the nearest lacks",
                DriverRelease::NEWEST
            ),
        };
        section(&format!("Intel GPU driver: {release}{caveat}"), &driver.1)?;
        if let Some((last, names)) = last_driver {
            section(&format!("Withdrawn after {last}:"), &names)?;
        }
        if !unknown.is_empty() {
            section(
                &format!("Not in spec {SPEC_RELEASE}, so they may need more:"),
                &unknown,
            )?;
        }
        if !unseen.is_empty() {
            section(
                "Used, but too new to be recorded, so they may need more:",
                &unseen,
            )?;
        }
        if !refused.is_empty() {
            let origins: Vec<_> = refused.iter().map(|name| with_origin(name)).collect();
            section(
                "Not counted, as the driver refused them as unsupported:",
                &Vec::from_iter(origins.iter().map(String::as_str)),
            )?;
        }
        Ok(())
    }
}
