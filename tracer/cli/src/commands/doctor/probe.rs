//! The part of `doctor` that calls Level Zero.

use std::io::{self, Write};

use anyhow::Result;
use level_zero::api::{SPEC_RELEASE, Table};
use level_zero::{ApiId, Driver, LevelZero, Mechanism, Route, Version};

use super::metrics::{Answer, Request};
use crate::text;

/// The seconds after which a probe counts as hung.
pub(super) const PATIENCE: u32 = 30;

/// What to try.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Probe {
    /// Describe the loader, the drivers and their devices.
    Stack,
    /// Name the getters that each driver's file lacks.
    Getters,
    /// Make a call for a recorder to see.
    Call,
    /// Set up a driver's own tracer.
    Zet,
    /// List the metric groups, and try those of `--request`.
    Metrics,
}

impl Probe {
    pub(super) fn run(self, request: &Request) -> Result<()> {
        // SAFETY: neither touches memory. A crash here is a finding, and needs no core file.
        unsafe {
            libc::alarm(PATIENCE);
            libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        }
        let mut out = io::stdout();
        match self {
            Self::Getters => describe_getters(&mut out)?,
            Self::Stack => {
                let lz = LevelZero::load()?;
                if let Some([major, minor, patch]) = lz.loader_version() {
                    writeln!(out, "  release {major}.{minor}.{patch}")?;
                }
                let unknown = lz.unknown_functions();
                if !unknown.is_empty() {
                    let count = text::counted(unknown.len() as u64, "function");
                    writeln!(
                        out,
                        "  {count} beyond spec {SPEC_RELEASE}, which only a newer zetrace can record:"
                    )?;
                    for name in unknown {
                        writeln!(out, "    {name}")?;
                    }
                }
                for (index, driver) in lz.drivers()?.iter().enumerate() {
                    describe(index, driver, &mut out)?;
                }
            }
            Self::Call => _ = LevelZero::load()?.drivers()?[0].properties()?,
            // On a line of its own, since a loader may print too.
            Self::Metrics => {
                writeln!(out, "\n{}", serde_json::to_string(&Answer::find(request)?)?)?
            }
            Self::Zet => _ = LevelZero::load()?.traceable(Mechanism::Zet)?,
        }
        Ok(())
    }
}

fn describe_getters(out: &mut impl Write) -> io::Result<()> {
    let is_of_1_0 = |table: &Table| {
        let mut functions = table.functions().iter();
        functions.any(|id| id.availability().since() == Version::new(1, 0))
    };
    for (file, tables) in level_zero::__linker::drivers_without_getters() {
        writeln!(out, "Driver file: {}", file.display())?;
        let (first, later): (Vec<_>, Vec<_>) = tables.into_iter().partition(is_of_1_0);
        for (tables, title) in [
            (
                first,
                "Lacks these getters of spec 1.0, so loaders up to 1.21 reject it; update the driver or the loader",
            ),
            (
                later,
                "Lacks these later getters, which a loader can do without",
            ),
        ] {
            let names = tables
                .iter()
                .map(|it| it.getter().to_str().unwrap_or_default());
            write_list(out, title, &names.collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

/// Writes nothing for an empty list.
fn write_list(out: &mut impl Write, title: &str, names: &[&str]) -> io::Result<()> {
    if !names.is_empty() {
        writeln!(out, "  {title}:")?;
    }
    names
        .chunks(3)
        .try_for_each(|line| writeln!(out, "    {}", line.join(" ")))
}

fn describe(index: usize, driver: &Driver, out: &mut impl Write) -> Result<()> {
    let (api, build) = (driver.api_version()?, driver.properties()?.driver_version);
    let release = driver.release().map_or("unknown", |it| it.name());
    writeln!(
        out,
        "Driver {index}: API {api}, version {build:#x}, Intel release {release}"
    )?;
    for device in driver.devices()? {
        let properties = device.properties()?;
        let memory = device.memory_properties().unwrap_or_default();
        let memory = memory
            .iter()
            .fold(0, |sum: u64, it| sum.saturating_add(it.total_size));
        writeln!(
            out,
            "  {}: {}, {}, {}, kernel timestamps of {} bits",
            properties.type_,
            properties.name,
            text::bytes(memory),
            text::counted(device.sub_devices()?.len() as u64, "sub-device"),
            properties.kernel_timestamp_valid_bits,
        )?;
    }

    let in_spec = ApiId::ALL.iter().filter(|id| id.slot().is_some());
    let routes: Vec<_> = in_spec.map(|&id| (id, driver.route_of(id))).collect();
    let (mut direct, mut missing, mut unknown, mut others) = (0, Vec::new(), 0, Vec::new());
    for (id, route) in routes {
        match route {
            Route::Table => direct += 1,
            Route::Missing { .. } => missing.push(id.name()),
            Route::Unknown => unknown += 1,
            _ => others.push(format!("    {id}: {route}\n")),
        }
    }
    write!(
        out,
        "  Routes: {direct} by table, {} missing, {unknown} that only a call can tell, {} by other ways\n{}",
        missing.len(),
        others.len(),
        others.concat()
    )?;
    Ok(write_list(
        out,
        "Missing, so their calls are refused",
        &missing,
    )?)
}
