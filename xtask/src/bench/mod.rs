//! `cargo xtask bench`. To add a group, write its module and list it in [`GROUPS`].

mod build;
mod c_tools;
mod compute;
mod descriptors;
mod measure;
mod metrics;
mod profiling;
mod record;
mod regen;
mod report;
mod scale;
mod softgpu;
mod timing;
mod tracing;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use level_zero_tests::Missing;
use serde::Serialize;

/// Measures the rows of a group. A group that fails with [`Missing`] is left out, with a note.
type Group = fn() -> Result<Vec<Row>>;

const GROUPS: &[(&str, Group)] = &[
    ("regen", regen::rows),
    ("build", build::rows),
    ("spec-scale", scale::rows),
    ("descriptors", descriptors::rows),
    ("softgpu", softgpu::rows),
    ("tracing", tracing::rows),
    ("c-tools", c_tools::rows),
    ("compute", compute::rows),
    ("record", record::rows),
    ("timed-launch", timing::launch::rows),
    ("timed-scale", timing::scale::rows),
    ("timed-scenarios", timing::scenarios::rows),
    ("metrics", metrics::rows),
    ("report", report::rows),
    ("profiling", profiling::rows),
];

/// Measure each benchmark beside its peer
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
    /// The groups to run [default: all]
    #[arg(value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(GROUPS.iter().map(|group| group.0)))]
    names: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    unit: &'static str,
    ours: f64,
    peer: Option<f64>,
    peer_name: &'static str,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let mut rows = Vec::new();
        for (name, group) in GROUPS {
            if self.names.is_empty() || self.names.iter().any(|wanted| wanted == name) {
                eprintln!("Building and measuring {name}");
                let measured = optional(name, group());
                rows.extend(measured.context(*name)?.unwrap_or_default());
            }
        }
        if self.json {
            println!("{}", serde_json::to_string_pretty(&rows)?);
        } else {
            print_table(&rows);
        }
        Ok(())
    }
}

/// Turns a failure for want of something into `None` and a note. Other failures stay failures.
fn optional<T>(what: &str, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<Missing>() => {
            eprintln!("note: {what} was not measured: {error}");
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn print_table(rows: &[Row]) {
    let width = rows.iter().map(|row| row.name.len()).fold(4, usize::max);
    let line = |[name, ours, peer, unit, peer_name]: [&str; 5]| {
        println!("{name:width$} {ours:>12} {peer:>12}  {unit:12} {peer_name}");
    };
    line(["name", "ours", "peer", "unit", "peer's name"]);
    for row in rows {
        let ours = format!("{:.1}", row.ours);
        let peer = row.peer.map_or("-".to_owned(), |peer| format!("{peer:.1}"));
        line([row.name, &ours, &peer, row.unit, row.peer_name]);
    }
}
