//! Comparing dispatch tables and their slots.

use std::collections::HashMap;

use level_zero_spec::{Model, Table};

use super::report::Impact::{Addition, Break};
use super::report::{Report, Topic, code};

pub(super) fn compare(old: &Model, new: &Model, report: &mut Report) {
    places(Topic::Tables, "position", [old, new].map(tables), report);
    places(Topic::Slots, "slot", [old, new].map(slots), report);
}

/// A table or a slot.
struct Place {
    name: String,
    index: usize,
    /// The function that fills the table, or that is in the slot.
    function: String,
}

/// Each table, with its index among the pointers of its namespace's `*_dditable_driver_t`.
fn tables(model: &Model) -> Vec<Place> {
    let sections = model.tables().chunk_by(|a, b| a.namespace == b.namespace);
    let place = |(index, table): (usize, &Table)| Place {
        name: table.name(),
        index,
        function: table.getter(),
    };
    sections
        .flat_map(|it| it.iter().enumerate())
        .map(place)
        .collect()
}

fn slots(model: &Model) -> Vec<Place> {
    let slots = model.tables().iter().flat_map(|table| {
        table
            .functions
            .iter()
            .enumerate()
            .map(move |(index, function)| Place {
                name: format!("{}.{}", table.name(), table.slot_name(function)),
                index,
                function: function.clone(),
            })
    });
    slots.collect()
}

fn places(topic: Topic, what: &str, [old, new]: [Vec<Place>; 2], report: &mut Report) {
    let mut unmatched: HashMap<_, _> = old.iter().map(|it| (&it.name, it.index)).collect();
    for it in &new {
        if let Some(index) = unmatched.remove(&it.name) {
            report.change((Break, topic, &it.name), what, [index, it.index]);
        } else {
            let text = format!("{what} {}, {}", it.index, code(&it.function));
            report.add(Addition, topic, &it.name, text);
        }
    }
    for it in old.iter().filter(|it| unmatched.contains_key(&it.name)) {
        report.add(
            Break,
            topic,
            &it.name,
            format!("removed from {what} {}", it.index),
        );
    }
}
