//! What a user waits for: clean debug builds, with the dependencies already downloaded.

use anyhow::Result;
use level_zero_tests::{build, scratch};

use super::Row;
use super::measure::cost;

pub(super) fn rows() -> Result<Vec<Row>> {
    let target = scratch();
    let cargo = build::cargo().env("CARGO_TARGET_DIR", target.path());
    // In this order, so that the figure for `api` leaves out `sys`. Xtask needs neither.
    let steps = [
        ("build_sys", "build --package level-zero-sys"),
        ("build_api", "build --package level-zero-api"),
        ("first_regen", "xtask regen --check"),
    ];
    let row = |(name, args): (_, &str)| {
        Ok(Row {
            name,
            unit: "s",
            ours: cost(&cargo.clone().args(args.split(' ')))?.ms / 1e3,
            peer: None,
            peer_name: "none",
        })
    };
    steps.into_iter().map(row).collect()
}
