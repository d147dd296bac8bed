//! From the spec's YAML to formatted crates, beside bindgen on the same API's headers.

use anyhow::Result;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Missing, Run, program, scratch, spec, stack};

use super::measure::{Cost, cost};
use super::{Row, optional};

const RUNS: usize = 9;
const PEER: &str = "bindgen + rustfmt";

pub(super) fn rows() -> Result<Vec<Row>> {
    let spec = spec::release(spec::OF_HEADERS)?;
    let codegen = build::release("level-zero-codegen", Artefact::Bin("level-zero-codegen"));
    let codegen = Run::new(codegen).arg("--spec").arg(spec).arg("--out");
    let bindgen = optional(PEER, bindgen())?;

    // The two take turns, so that a busy spell of the machine falls on both.
    let (mut ours, mut peer) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let fresh = scratch();
        ours.push(cost(&codegen.clone().arg(fresh.path().join("out")))?);
        if let Some(bindgen) = &bindgen {
            peer.push(cost(&bindgen.clone().arg(fresh.path().join("out.rs")))?);
        }
    }
    let (ours, peer) = (Cost::typical(&ours), bindgen.map(|_| Cost::typical(&peer)));
    let row = |name, unit, figure: fn(Cost) -> f64| Row {
        name,
        unit,
        ours: figure(ours),
        peer: peer.map(figure),
        peer_name: PEER,
    };
    Ok(vec![
        row("regen", "ms", |cost| cost.ms),
        row("regen_memory", "MB", |cost| cost.peak_mb),
    ])
}

fn bindgen() -> Result<Run> {
    let headers = stack::headers()?;
    // Without rustfmt, bindgen would silently leave its output unformatted.
    program("rustfmt")?;
    let peer = build::release("level-zero-tests", Artefact::Example("bindgen_peer"));
    let peer = Run::new(peer).arg(headers);
    let trial = peer.clone().arg("trial.rs").output();
    if trial.stderr.contains("Unable to find libclang") {
        return Err(Missing::new("libclang (Debian: libclang-dev)").into());
    }
    Ok(peer)
}
