//! The part of `doctor` that calls Level Zero.

use std::io::{self, Write};

use anyhow::Result;
use level_zero::api::SPEC_RELEASE;
use level_zero::{ApiId, Driver, LevelZero, Mechanism, Route};

use crate::text;

/// The seconds after which a probe counts as hung.
pub(super) const PATIENCE: u32 = 30;

/// What to try.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Probe {
    /// Describe the loader, the drivers and their devices.
    Stack,
    /// Make a call for a recorder to see.
    Call,
    /// Set up a driver's own tracer.
    Zet,
}

impl Probe {
    pub(super) fn run(self) -> Result<()> {
        // SAFETY: neither touches memory. A crash here is a finding, and needs no core file.
        unsafe {
            libc::alarm(PATIENCE);
            libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        }
        let (lz, mut out) = (LevelZero::load()?, io::stdout());
        match self {
            Self::Stack => {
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
            Self::Call => _ = lz.drivers()?[0].properties()?,
            Self::Zet => _ = lz.traceable(Mechanism::Zet)?,
        }
        Ok(())
    }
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
    let (mut direct, mut missing, mut unknown, mut others) = (0, 0, 0, Vec::new());
    for (id, route) in routes {
        match route {
            Route::Table => direct += 1,
            Route::Missing { .. } => missing += 1,
            Route::Unknown => unknown += 1,
            _ => others.push(format!("    {id}: {route}\n")),
        }
    }
    write!(
        out,
        "  Routes: {direct} by table, {missing} missing, {unknown} that only a call can tell, {} by other ways\n{}",
        others.len(),
        others.concat()
    )?;
    Ok(())
}
