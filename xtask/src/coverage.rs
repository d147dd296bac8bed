//! `cargo xtask coverage`: looks up each item of the model in the text of the generated crates.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use level_zero_spec::{Item, Kind, Model, Namespace, Origin, Role, Version};
use serde::Serialize;

use crate::{pin, print, root};

/// Count the items of the pinned release, and how many are bound, wrapped, traceable and methods
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON, with a row for each function
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let model = Model::new(pin::read()?)?;
        let mut generated = Generated::read(&root().join("generated"))?;
        generated.read_methods(&root().join("compute/src/generated"))?;
        let coverage = Coverage::new(&model, &generated);
        match self.json {
            true => print(&(serde_json::to_string_pretty(&coverage)? + "\n")),
            false => print(&coverage.table()),
        }
    }
}

/// The C names that the generated files mention, by what the mention proves.
#[derive(Default)]
struct Generated {
    types: HashSet<String>,
    functions: HashSet<String>,
    wrappers: HashSet<String>,
    /// The `zelTracer*RegisterCallback` functions that an `ApiId` leads to.
    registers: HashSet<String>,
    /// The functions whose `ApiId` has a place in `ze_callbacks_t`.
    callbacks: HashSet<String>,
    methods: HashMap<String, Method>,
}

/// How `level-zero-compute` calls a function.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    Safe,
    Unsafe,
    Drop,
}

impl Generated {
    fn read(dir: &Path) -> Result<Self> {
        let mut found = Self::default();
        for namespace in Namespace::ALL {
            let sys = module(&dir.join("sys/src").join(namespace.prefix()))?;
            found.types.extend(names_after("alias = \"", &sys));
            found.functions.extend(names_after("link_name = \"", &sys));
            let api = module(&dir.join("api/src").join(namespace.prefix()))?;
            found.wrappers.extend(names_after("= ApiId::", &api));
        }
        let rows = text(&dir.join("api/src/tables/functions.rs"))?;
        found.registers.extend(names_after(" zel(c\"", &rows));
        let with_callback = rows.lines().filter(|row| row.contains(" zet("));
        let names = with_callback.filter_map(|row| row.split_whitespace().next());
        found.callbacks.extend(names.map(str::to_owned));
        Ok(found)
    }

    fn read_methods(&mut self, dir: &Path) -> Result<()> {
        for name in ["objects", "sysman", "tools"] {
            for function in module(&dir.join(name))?.split("\n    pub ").skip(1) {
                let kind = match function.starts_with("unsafe") {
                    true => Method::Unsafe,
                    false => Method::Safe,
                };
                let called = names_after("ApiId::", function);
                self.methods.extend(called.map(|name| (name, kind)));
            }
        }
        let destroyers = text(&dir.join("destroy.rs"))?;
        let rows = names_after("\n    ", &destroyers);
        self.methods.extend(rows.map(|name| (name, Method::Drop)));
        Ok(())
    }
}

/// The text of the files that a folder's `mod.rs` declares: no other is compiled.
fn module(dir: &Path) -> Result<String> {
    let index = text(&dir.join("mod.rs"))?;
    let files = names_after("mod ", &index).map(|name| dir.join(name + ".rs"));
    files.map(|file| text(&file)).collect()
}

/// A file that is gone covers nothing, which is for the report to show.
fn text(file: &Path) -> Result<String> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", file.display())),
    }
}

fn names_after<'a>(marker: &'a str, text: &'a str) -> impl Iterator<Item = String> {
    let ends = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let rests = text.split(marker).skip(1);
    rests.filter_map(move |rest| rest.split(ends).next().map(str::to_owned))
}

#[derive(Serialize)]
struct Coverage<'a> {
    spec: String,
    namespaces: BTreeMap<Namespace, Totals>,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    namespace: Namespace,
    since: Version,
    table: Option<String>,
    slot: Option<usize>,
    bound: bool,
    wrapped: bool,
    zel: bool,
    zet: bool,
    method: Option<Method>,
}

#[derive(Default, Serialize)]
struct Totals {
    functions: Share,
    wrapped: usize,
    zel: usize,
    zet: usize,
    safe_methods: usize,
    unsafe_methods: usize,
    drops: usize,
    structs: Share,
    unions: Share,
    enums: Share,
    handles: Share,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Share {
    spec: usize,
    bound: usize,
}

impl<'a> Function<'a> {
    fn new(item: &'a Item, model: &Model, generated: &Generated) -> Self {
        let (name, slot) = (item.name.as_str(), model.slot(&item.name));
        let register = model.derived(Role::Register, name).map(|it| &it.name);
        Self {
            name,
            namespace: item.namespace,
            since: item.availability.since,
            table: slot.map(|(table, _)| model.tables()[table].name()),
            slot: slot.map(|(_, slot)| slot),
            bound: generated.functions.contains(name),
            wrapped: generated.wrappers.contains(name),
            zel: register.is_some_and(|it| {
                generated.functions.contains(it) && generated.registers.contains(it)
            }),
            zet: generated.callbacks.contains(name),
            method: generated.methods.get(name).copied(),
        }
    }
}

impl<'a> Coverage<'a> {
    fn new(model: &'a Model, generated: &Generated) -> Self {
        let (mut namespaces, mut functions) = (BTreeMap::<_, Totals>::new(), Vec::new());
        for item in model.items().iter().filter(|it| it.origin == Origin::Spec) {
            let totals = namespaces.entry(item.namespace).or_default();
            let mut bound = generated.types.contains(&item.name);
            let share = match &item.kind {
                Kind::Function(_) => {
                    let function = Function::new(item, model, generated);
                    bound = function.bound;
                    totals.wrapped += usize::from(function.wrapped);
                    totals.zel += usize::from(function.zel);
                    totals.zet += usize::from(function.zet);
                    let is = |kind| usize::from(function.method == Some(kind));
                    totals.safe_methods += is(Method::Safe);
                    totals.unsafe_methods += is(Method::Unsafe);
                    totals.drops += is(Method::Drop);
                    functions.push(function);
                    &mut totals.functions
                }
                Kind::Struct(it) if it.union => &mut totals.unions,
                Kind::Struct(_) => &mut totals.structs,
                Kind::Enum(_) => &mut totals.enums,
                Kind::Handle => &mut totals.handles,
                Kind::Alias { .. } if item.name.ends_with("_handle_t") => &mut totals.handles,
                _ => continue,
            };
            share.spec += 1;
            share.bound += usize::from(bound);
        }
        Self {
            spec: model.release(),
            namespaces,
            functions,
        }
    }

    fn table(&self) -> String {
        type Figure = fn(&Totals) -> usize;
        let rows: [(&str, Figure); 16] = [
            ("functions", |it| it.functions.spec),
            ("  bound", |it| it.functions.bound),
            ("  wrapped", |it| it.wrapped),
            ("  through zel", |it| it.zel),
            ("  through zet", |it| it.zet),
            ("  safe method", |it| it.safe_methods),
            ("  unsafe method", |it| it.unsafe_methods),
            ("  called on drop", |it| it.drops),
            ("structs", |it| it.structs.spec),
            ("  bound", |it| it.structs.bound),
            ("unions", |it| it.unions.spec),
            ("  bound", |it| it.unions.bound),
            ("enums", |it| it.enums.spec),
            ("  bound", |it| it.enums.bound),
            ("handles", |it| it.handles.spec),
            ("  bound", |it| it.handles.bound),
        ];
        let line = |label: &str, cells: Vec<String>, total: &str| {
            let cells: String = cells.iter().map(|cell| format!("{cell:>6}")).collect();
            format!("{label:16}{cells}{total:>7}\n")
        };
        let prefixes = self.namespaces.keys().map(|it| it.prefix().to_owned());
        let mut table = line(&format!("Spec {}", self.spec), prefixes.collect(), "total");
        for (label, figure) in rows {
            let figures = self.namespaces.values().map(figure);
            let total = figures.clone().sum::<usize>().to_string();
            table += &line(label, figures.map(|it| it.to_string()).collect(), &total);
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use level_zero_tests::{files, scratch};

    use super::*;

    #[test]
    fn what_the_generated_files_lack_is_not_covered() {
        let (from, copy) = (root().join("generated"), scratch());
        let lost = ["ze/residency.rs", "zel/register_fence.rs"];
        let lost = |file: &Path| {
            lost.iter().any(|it| file.ends_with(it))
                || file == Path::new("api/src/ze/sampler.rs")
                || file == Path::new("sys/src/zes/led.rs")
        };
        for file in files(&from).iter().filter(|file| !lost(file)) {
            let to = copy.path().join(file);
            fs::create_dir_all(to.parent().unwrap()).unwrap();
            fs::copy(from.join(file), to).unwrap();
        }
        let model = Model::new(pin::read().unwrap()).unwrap();
        let coverage = Coverage::new(&model, &Generated::read(copy.path()).unwrap());
        let bound_wrapped_zel = |name| {
            let row = coverage.functions.iter().find(|it| it.name == name);
            row.map(|it| [it.bound, it.wrapped, it.zel]).unwrap()
        };
        assert_eq!(bound_wrapped_zel("zeInit"), [true, true, true]);
        assert_eq!(bound_wrapped_zel("zeSamplerCreate"), [true, false, true]);
        assert_eq!(bound_wrapped_zel("zeFenceCreate"), [true, true, false]);
        assert_eq!(bound_wrapped_zel("zesLedGetState"), [false, true, false]);
        assert_eq!(
            bound_wrapped_zel("zeContextEvictImage"),
            [false, false, true]
        );
        let structs = coverage.namespaces[&Namespace::Zes].structs;
        assert_eq!(structs.spec - structs.bound, 3);
    }
}
