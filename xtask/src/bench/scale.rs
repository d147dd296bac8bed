//! How generating grows with the spec: ten renamed copies of a release, beside one.

use std::fs;
use std::path::Path;

use anyhow::Result;
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::{Run, files, scratch, spec};

use super::Row;
use super::measure::{Cost, cost};

const RELEASE: &str = "1.17.24";
const COPIES: usize = 10;
const RUNS: usize = 5;

pub(super) fn rows() -> Result<Vec<Row>> {
    let (plain, dir) = (spec::release(RELEASE)?, scratch());
    let large = dir.path().join(format!("v{RELEASE}"));
    multiply(&plain, &large, COPIES)?;
    let codegen = build::release("level-zero-codegen", Artefact::Bin("level-zero-codegen"));

    // The two take turns, so that a busy spell of the machine falls on both.
    let mut costs = [Vec::new(), Vec::new()];
    for _ in 0..RUNS {
        for (spec, costs) in [&plain, &large].into_iter().zip(&mut costs) {
            let fresh = scratch();
            let run = Run::new(&codegen).arg("--spec").arg(spec).arg("--out");
            costs.push(cost(&run.arg(fresh.path().join("out")))?);
        }
    }
    let [plain, large] = costs.map(|runs| Cost::typical(&runs));
    let row = |name, figure: fn(Cost) -> f64| Row {
        name,
        unit: "times",
        ours: figure(large) / figure(plain),
        peer: None,
        peer_name: "none",
    };
    Ok(vec![
        row("spec_scale_time", |cost| cost.ms),
        row("spec_scale_memory", |cost| cost.peak_mb),
    ])
}

/// Writes a spec that holds each file of `from` so many times. The first keeps its names.
fn multiply(from: &Path, to: &Path, copies: usize) -> Result<()> {
    for file in files(from) {
        let (source, target) = (from.join(&file), to.join(&file));
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        fs::write(&target, fs::read(&source)?)?;
        if file.extension().is_some_and(|it| it == "yml") {
            let text = fs::read_to_string(source)?;
            for copy in 1..copies {
                let name = target.with_extension(format!("k{copy}.yml"));
                fs::write(name, renamed(&text, copy))?;
            }
        }
    }
    Ok(())
}

/// Puts a word after each namespace: `$x_k1_device_handle_t`, `$X_K1_MAX_NAME`, `$xK1Device`.
fn renamed(text: &str, copy: usize) -> String {
    // One name is spelt out.
    let text = text.replace("zex_", &format!("zex_k{copy}_"));
    let mut parts = text.split('$');
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (tag, rest) = part.split_at_checked(1).unwrap_or_default();
        // The reader knows these by name.
        let is_built_in = ["_BIT", "_MAKE_VERSION", "_callbacks_t"]
            .iter()
            .any(|it| rest.starts_with(it));
        let word = match tag {
            _ if is_built_in => String::new(),
            "x" | "t" | "s" | "r" if rest.starts_with('_') => format!("_k{copy}"),
            "x" | "t" | "s" | "r" => format!("K{copy}"),
            "X" | "T" | "S" | "R" => format!("_K{copy}"),
            _ => String::new(),
        };
        result.extend(["$", tag, &word, &part[tag.len()..]]);
    }
    result
}

#[cfg(test)]
mod tests {
    use level_zero_spec::{Model, Options, read};
    use level_zero_tests::need;

    use super::*;

    #[test]
    fn every_item_and_table_is_multiplied() {
        let (plain, dir) = (need!(spec::release(RELEASE)), scratch());
        let triple = dir.path().join(format!("v{RELEASE}"));
        multiply(&plain, &triple, 3).unwrap();
        let [plain, triple] = [plain, triple].map(|it| read(&it, &Options::default()).unwrap());
        assert_eq!(triple.snapshot.items.len(), 3 * plain.snapshot.items.len());
        assert_eq!(
            triple.snapshot.tables.len(),
            3 * plain.snapshot.tables.len()
        );
        Model::new(triple.snapshot).unwrap();
    }
}
