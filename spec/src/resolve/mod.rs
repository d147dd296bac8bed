//! From a [`Snapshot`] to a [`Model`].

mod check;
mod derive;
mod extends;
mod meaning;
mod methods;
mod overlay;
mod pointers;
mod replacements;
mod review;
mod tsv;
mod twins;

use std::collections::HashMap;

pub use review::Review;

use crate::{
    Diagnostic, DriverRelease, Item, Kind, Length, Origin, Result, Role, Snapshot, Table, Type,
    Version,
};

/// One release of the API, complete and consistent: every name that it mentions is defined.
#[derive(Debug)]
pub struct Model {
    snapshot: Snapshot,
    by_name: HashMap<String, usize>,
    values: HashMap<String, u64>,
    derived: HashMap<(Role, String), usize>,
    slots: HashMap<String, (usize, usize)>,
    callbacks: Vec<String>,
    meanings: HashMap<String, crate::Meaning>,
    driver_releases: Vec<DriverRelease>,
    stale_overlays: Vec<Diagnostic>,
    redundant_overlays: Vec<Diagnostic>,
}

impl Model {
    /// Applies the overlays, derives what Intel's headers derive, and checks the result.
    pub fn new(mut snapshot: Snapshot) -> Result<Self> {
        check::outline(&snapshot)?;
        snapshot.upgrade()?;
        replacements::drop_undefined(&mut snapshot.items);
        let overlay::Applied {
            driver_releases,
            stale,
            redundant,
        } = overlay::apply(&mut snapshot)?;
        let callbacks = derive::add(&mut snapshot);
        overlay::drop_unusable(&mut snapshot.items);

        let (mut by_name, mut values, mut derived) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for (index, item) in snapshot.items.iter().enumerate() {
            by_name.insert(item.name.clone(), index);
            if let Origin::Derived { role, of } = &item.origin {
                derived.insert((*role, of.clone()), index);
            }
            if let Kind::Constant(it) = &item.kind {
                values.extend(it.number().map(|it| (item.name.clone(), it)));
            }
            let enumerators = item.enumerators().iter();
            values.extend(enumerators.map(|it| (it.name.clone(), it.value.into())));
        }
        let mut slots = HashMap::new();
        for (index, table) in snapshot.tables.iter().enumerate() {
            let functions = table.functions.iter().enumerate();
            slots.extend(functions.map(|(slot, name)| (name.clone(), (index, slot))));
        }
        let mut model = Self {
            snapshot,
            by_name,
            values,
            derived,
            slots,
            callbacks,
            meanings: HashMap::new(),
            driver_releases,
            stale_overlays: stale,
            redundant_overlays: redundant,
        };
        check::model(&model)?;
        let derived = meaning::derive(&model)?;
        model.meanings = derived.meanings;
        if overlay::must_match(&model.snapshot) {
            model.stale_overlays.extend(derived.unmatched);
            let unmatched = methods::unmatched_rows(&model)?;
            model.stale_overlays.extend(unmatched);
        }
        pointers::mark_unchecked(&mut model)?;
        Ok(model)
    }

    /// The release, such as `1.17.24`, or just its version if the release is not known.
    pub fn release(&self) -> String {
        self.snapshot.name()
    }

    /// The release, if its tag or folder told.
    #[doc(hidden)]
    pub fn tagged_release(&self) -> Option<&str> {
        self.snapshot.release.as_deref()
    }

    /// The version that the release defines, however far the model goes.
    #[doc(hidden)]
    pub fn spec_version(&self) -> Version {
        self.snapshot.spec_version
    }

    /// The version up to which the model has the API.
    pub fn api_version(&self) -> Version {
        self.snapshot.api_version
    }

    /// Every item. What is derived from a function follows it.
    pub fn items(&self) -> &[Item] {
        &self.snapshot.items
    }

    /// The item with this C name.
    pub fn get(&self, name: &str) -> Option<&Item> {
        self.by_name.get(name).map(|&index| &self.items()[index])
    }

    /// The functions that a driver can offer: those of the spec, and those of `zex`.
    pub fn functions(&self) -> impl Iterator<Item = &Item> {
        self.items().iter().filter(|item| item.is_driver_function())
    }

    /// What one of [`functions`](Self::functions) does, and what its parameters are for.
    #[doc(hidden)]
    pub fn meaning(&self, function: &str) -> Option<&crate::Meaning> {
        self.meanings.get(function)
    }

    /// What was derived in this role from the named function.
    pub fn derived(&self, role: Role, function: &str) -> Option<&Item> {
        let index = self.derived.get(&(role, function.to_owned()))?;
        Some(&self.items()[*index])
    }

    /// The `RegisterCallback` functions that a known tracing layer exports, and that this model lacks.
    pub fn newer_registers(&self) -> impl Iterator<Item = &'static str> {
        let lines = include_str!("../../data/newer-registers.txt").lines();
        lines.filter(|name| name.starts_with("zel") && self.get(name).is_none())
    }

    /// Every dispatch table, in the order of each namespace's `*_dditable_t`.
    pub fn tables(&self) -> &[Table] {
        &self.snapshot.tables
    }

    /// A function's index in [`tables`](Self::tables), and its slot there.
    pub fn slot(&self, function: &str) -> Option<(usize, usize)> {
        self.slots.get(function).copied()
    }

    /// A function's place in `ze_callbacks_t`, counted in pointers. Only these reach `zetTracerExp`.
    #[doc(hidden)]
    pub fn callback_slot(&self, function: &str) -> Option<usize> {
        self.callbacks.iter().position(|name| name == function)
    }

    /// The value of an enumerator or of a numeric constant.
    pub fn value(&self, name: &str) -> Option<u64> {
        self.values.get(name).copied()
    }

    /// The number of elements of an array.
    pub fn length(&self, length: &Length) -> Option<u64> {
        match length {
            Length::Number(number) => Some((*number).into()),
            Length::Constant(name) => self.get(name).and(self.value(name)),
        }
    }

    /// The same type, with typedefs replaced by what they stand for.
    pub fn resolve(&self, ty: &Type) -> Type {
        let mut ty = ty.clone();
        while let Some(Kind::Alias { of }) = self.get(&ty.base).map(|item| &item.kind) {
            ty.pointers.splice(..0, of.pointers.iter().copied());
            ty.base.clone_from(&of.base);
        }
        ty
    }

    /// The known releases of Intel's GPU driver, oldest first.
    #[doc(hidden)]
    pub fn driver_releases(&self) -> &[DriverRelease] {
        &self.driver_releases
    }

    /// The overlay entries that should match something in this release, and do not.
    ///
    /// The overlays are written for the pinned release, so an older one is not held to them.
    pub fn stale_overlays(&self) -> &[Diagnostic] {
        &self.stale_overlays
    }
}
