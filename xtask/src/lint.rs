//! `cargo xtask lint`: the faults of a release of the spec itself.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use level_zero_codegen::Source;
use level_zero_spec::{Diagnostic, Item, Kind, Location, Model, Origin, Snapshot, Table};

use crate::{pin, print};

/// List the faults of a spec release, and the reviews that it needs. A snapshot, such as the pin, shows fewer
/// faults than YAML
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The same as --spec
    #[arg(value_name = "DIR", conflicts_with = "spec")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub(crate) fn run(mut self) -> Result<()> {
        self.source.spec = self.source.spec.or(self.dir);
        let (mut faults, snapshot, stored) = match self.source.read()? {
            Some(it) => ([it.warnings, it.faults].concat(), it.snapshot, None),
            None => {
                let file = self.source.spec.clone().unwrap_or_else(pin::path);
                (Vec::new(), pin::load(&self.source)?, Some(file))
            }
        };
        let release = snapshot.name();
        let model = Model::new(snapshot.clone());
        for (name, fault) in check(snapshot, pin::read()?)? {
            // A fault with no place in the YAML is in the stored snapshot, or concerns something of the pin that
            // the release has removed.
            let file = stored.clone().unwrap_or_else(pin::path);
            let place = fault.location.clone().or_else(|| line_of(&name, file));
            faults.push(fault.at(place.or_else(|| line_of(&name, pin::path()))));
        }
        faults.sort_by(|a, b| a.location.cmp(&b.location));
        for fault in &faults {
            print(&format!("fault: {fault}\n"))?;
        }
        if let Ok(model) = &model {
            for stale in model.stale_overlays() {
                eprintln!("warning: {stale}");
            }
            print_reviews(model)?;
        }
        let plural = if faults.len() == 1 { "" } else { "s" };
        ensure!(
            faults.is_empty(),
            "spec {release} has {} fault{plural}",
            faults.len()
        );
        eprintln!("Spec {release}: no faults");
        Ok(())
    }
}

/// Lists what the overlays lack. That is no fault of the release, so it fails no command.
pub(crate) fn print_reviews(model: &Model) -> Result<()> {
    for review in model.reviews()? {
        eprintln!("review: {review}");
    }
    Ok(())
}

/// The line of a stored snapshot that defines a name.
fn line_of(name: &str, file: PathBuf) -> Option<Location> {
    let (json, quoted) = (fs::read_to_string(&file).ok()?, format!("\"{name}\""));
    let defines = |line: &str| {
        let value = line.split_once("\"name\":").map(|(_, value)| value);
        value.is_some_and(|it| it.trim_start().starts_with(&quoted))
    };
    let (line, _) = (1..).zip(json.lines()).find(|(_, line)| defines(line))?;
    let file = file.strip_prefix(crate::root()).unwrap_or(&file);
    Some(Location::new(&file.to_string_lossy(), line))
}

/// A fault, and the C name of what has it.
type Fault = (String, Diagnostic);

fn fault(item: &Item, message: String, help: &str) -> Fault {
    let diagnostic = Diagnostic::new(message).at(item.location.clone());
    (item.name.clone(), diagnostic.help(help))
}

fn check(snapshot: Snapshot, mut pin: Snapshot) -> Result<Vec<Fault>> {
    let is_older = order(&snapshot) < order(&pin);
    let model = match Model::new(snapshot) {
        Ok(model) => model,
        Err(fatal) => return Ok(vec![(String::new(), fatal)]),
    };
    let mut faults = structure_types(&model);
    faults.extend(model.tables().iter().flat_map(|it| slot_order(&model, it)));
    if !is_older {
        if model.api_version() < pin.api_version {
            pin = pin.up_to(model.api_version())?;
        }
        let pin = Model::new(pin)?;
        faults.extend(pin.tables().iter().flat_map(|it| changes(&model, &pin, it)));
    }
    Ok(faults)
}

/// A checkout with no tag counts as the newest release of its version.
fn order(snapshot: &Snapshot) -> impl Ord + use<> {
    let patch = |release: &String| release.split('.').nth(2)?.parse().ok();
    let patch = snapshot.release.as_ref().map(|it| patch(it).unwrap_or(0));
    (snapshot.spec_version, patch.unwrap_or(u32::MAX))
}

fn structure_types(model: &Model) -> Vec<Fault> {
    let enumerators = model.items().iter().flat_map(|item| match &item.kind {
        Kind::Enum(it) => &it.enumerators[..],
        _ => &[],
    });
    let places: HashMap<_, _> = enumerators.map(|it| (&it.name, &it.location)).collect();
    let (mut faults, mut owners) = (Vec::new(), HashMap::new());
    for item in model.items().iter().filter(|it| it.origin == Origin::Spec) {
        let (Kind::Struct(it), name) = (&item.kind, &item.name) else {
            continue;
        };
        let is_base = name.split('_').nth(1) == Some("base");
        if it.is_chainable() && it.stypes.is_empty() && !is_base {
            let message = format!("`{name}` has an `stype`, but no structure type");
            faults.push(fault(item, message, "name it in an enumerator's `desc`"));
        }
        for stype in &it.stypes {
            // Each namespace counts its structure types by itself.
            let family = model.resolve(&it.members[0].ty).base;
            let value = model.value(stype).unwrap_or_default();
            let first = *owners.entry((family, value)).or_insert(name);
            if first != name {
                let message = format!("`{first}` and `{name}` share the structure type {value:#x}");
                let fault = Diagnostic::new(message)
                    .at(places.get(stype).and_then(|&place| place.clone()))
                    .help(format!("give `{stype}` a value of its own"));
                faults.push((stype.clone(), fault));
            }
        }
    }
    faults
}

fn functions<'a>(model: &'a Model, table: &Table) -> Vec<&'a Item> {
    let names = table.functions.iter();
    names.filter_map(|name| model.get(name)).collect()
}

const APPEND: &str = "drivers and loaders that were built before would call the wrong function";

/// Reports a slot that is newer than a later slot, since its insertion must have moved the later slot.
fn slot_order(model: &Model, table: &Table) -> Vec<Fault> {
    let (functions, table) = (functions(model, table), table.name());
    let misplaced = |(slot, item): (usize, &&Item)| {
        let since = item.availability.since;
        let mut later = functions[slot + 1..].iter();
        let older = later.find(|it| it.availability.since < since)?;
        let message = format!(
            "`{}` of {since} has slot {slot} of `{table}`, before `{}` of {}",
            item.name, older.name, older.availability.since
        );
        Some(fault(item, message, APPEND))
    };
    functions.iter().enumerate().filter_map(misplaced).collect()
}

/// Reports each change to a table of the pin, except for new slots at its end.
fn changes(model: &Model, pin: &Model, old: &Table) -> Vec<Fault> {
    let (name, release, mut faults) = (old.name(), pin.release(), Vec::new());
    for (slot, before) in functions(pin, old).into_iter().enumerate() {
        let function = &before.name;
        let now = model.slot(function);
        let now = now.map(|(table, slot)| (model.tables()[table].name(), slot));
        let change = match now {
            Some((table, to)) if table == name && to == slot => continue,
            Some((table, to)) => format!("moved to slot {to} of `{table}`"),
            None => "is gone".to_owned(),
        };
        let message = format!("`{function}` {change}: {release} has it in slot {slot} of `{name}`");
        let item = model.get(function).unwrap_or(before);
        faults.push(fault(item, message, APPEND));
    }

    let Some((to, new)) = place(model, old) else {
        return faults;
    };
    let functions = functions(model, new);
    for (slot, item) in functions.iter().enumerate().take(old.functions.len()) {
        if pin.slot(&item.name).is_none() {
            let message = format!(
                "`{}` is a new slot in the middle of `{name}`: slot {slot}, where {release} has `{}`",
                item.name, old.functions[slot]
            );
            faults.push(fault(item, message, APPEND));
        }
    }
    let moved = place(pin, old).filter(|&(from, _)| from != to);
    if let Some(((from, _), first)) = moved.zip(functions.first()) {
        let message = format!(
            "the table `{name}` moved to place {to} of `{}_dditable_driver_t`: {release} has it in place {from}",
            old.namespace.prefix()
        );
        faults.push(fault(first, message, APPEND));
    }
    faults
}

/// A model's own form of a table, and its place among those of the namespace.
fn place<'a>(model: &'a Model, table: &Table) -> Option<(usize, &'a Table)> {
    let tables = model.tables().iter();
    let siblings = tables.filter(|it| it.namespace == table.namespace);
    siblings.enumerate().find(|(_, it)| it.class == table.class)
}

#[cfg(test)]
mod tests {
    use level_zero_spec::{Options, read};
    use level_zero_tests::{files, scratch};

    use super::*;

    /// The faults of the fixture, after an edit and under a new name, when the fixture is the pin.
    fn against_fixture(release: &str, from: &str, to: &str) -> Vec<String> {
        let fixture = crate::root().join("codegen/tests/fixture/v1.2.0");
        let dir = scratch();
        let copy = dir.path().join(release);
        for file in files(&fixture) {
            let text = fs::read_to_string(fixture.join(&file)).unwrap();
            fs::create_dir_all(copy.join(&file).parent().unwrap()).unwrap();
            fs::write(copy.join(file), text.replace(from, to)).unwrap();
        }
        let [new, pin] = [copy, fixture].map(|dir| read(&dir, &Options::default()).unwrap());
        let faults = check(new.snapshot, pin.snapshot).unwrap();
        faults.into_iter().map(|it| it.1.message).collect()
    }

    const LIST: &str = "name: List\n";

    fn added(version: &str) -> String {
        let next = "---\ntype: function\nclass: $xWidget\n";
        format!("name: Spin\nversion: \"{version}\"\nparams: []\n{next}{LIST}")
    }

    #[test]
    fn a_slot_at_the_end_is_no_fault() {
        assert_eq!(against_fixture("v1.3.0", LIST, &added("1.3")), [""; 0]);
    }

    #[test]
    fn a_new_slot_in_the_middle_is_reported_with_what_it_moves() {
        assert_eq!(
            against_fixture("v1.2.1", LIST, &added("1.1")),
            [
                "`zeWidgetList` moved to slot 3 of `ze_widget_dditable_t`: \
                 1.2.0 has it in slot 2 of `ze_widget_dditable_t`",
                "`zeWidgetSpin` is a new slot in the middle of `ze_widget_dditable_t`: \
                 slot 2, where 1.2.0 has `zeWidgetList`"
            ]
        );
    }

    #[test]
    fn an_older_release_is_not_held_to_the_pin() {
        assert_eq!(against_fixture("v1.1.9", LIST, &added("1.1")), [""; 0]);
    }

    #[test]
    fn a_removed_function_is_reported() {
        let faults = against_fixture("v1.3.0", LIST, "name: Count\n");
        assert!(
            faults[0].starts_with("`zeWidgetList` is gone"),
            "{faults:?}"
        );
    }

    #[test]
    fn a_new_table_in_the_middle_is_reported() {
        let init = "class: $x\nname: Init\n";
        let early = format!("class: $xAnvil\nname: Drop\nparams: []\n---\ntype: function\n{init}");
        let faults = against_fixture("v1.3.0", init, &early);
        let moved = "the table `ze_global_dditable_t` moved to place 1";
        assert!(faults.iter().any(|it| it.starts_with(moved)), "{faults:?}");
    }
}
