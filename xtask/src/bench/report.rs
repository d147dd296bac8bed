//! `zetrace report`, on one long recording and on many ranks.

use anyhow::{Result, ensure};
use level_zero_tests::Run;
use level_zero_tests::build::{self, Artefact};
use serde_json::Value;

use super::Row;
use super::measure::{Cost, cost};

const CALLS: u64 = 50_000_000;
const KERNELS: u64 = 5_000_000;

pub(super) fn rows() -> Result<Vec<Row>> {
    let simulate = build::release("zetrace", Artefact::Example("simulate"));
    let zetrace = build::release("zetrace", Artefact::Bin("zetrace"));
    let measure = |ranks: u64, calls: u64, kernels: u64| -> Result<Cost> {
        let dir = tempfile::tempdir()?;
        let sizes = [ranks, calls, kernels].map(|it| it.to_string());
        cost(&Run::new(&simulate).arg(dir.path()).args(sizes))?;
        let report = Run::new(&zetrace).arg("report").arg(dir.path());

        // A report that passes over a part would be quick too.
        let json: Value =
            serde_json::from_str(&report.clone().args(["--format", "json"]).output().stdout)?;
        let rows = json["api"].as_array().into_iter().flatten();
        let counted: u64 = rows.filter_map(|row| row["calls"].as_u64()).sum();
        ensure!(
            counted == ranks * calls
                && json["commands"]["timed"] == ranks * kernels
                && json["warnings"][0].is_null(),
            "the report of {ranks} ranks is wrong"
        );
        let runs: Result<Vec<_>> = (0..5).map(|_| cost(&report)).collect();
        Ok(Cost::typical(&runs?))
    };
    let (calls, kernels) = (measure(1, CALLS, 0)?, measure(1, 0, KERNELS)?);
    let (few, many) = (measure(1_000, 1_000, 100)?, measure(10_000, 1_000, 100)?);
    let row = |name, unit, ours| Row {
        name,
        unit,
        ours,
        peer: None,
        peer_name: "none",
    };
    Ok(vec![
        row("report", "M calls/s", CALLS as f64 / calls.ms / 1e3),
        row(
            "report-kernels",
            "M kernels/s",
            KERNELS as f64 / kernels.ms / 1e3,
        ),
        row("report-memory", "MB", calls.peak_mb.max(kernels.peak_mb)),
        row("report-ranks-1000", "ms", few.ms),
        row("report-ranks", "ms", many.ms),
        row("report-ranks-memory", "MB", many.peak_mb),
    ])
}
