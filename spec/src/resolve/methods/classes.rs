//! The class of each handle.

use std::collections::{HashMap, HashSet};

use crate::{Class, Field, Item, Kind, Model, Namespace, Ownership, Threads, snake_case};

const DRIVER: &str = "ze_driver_handle_t";
const CONTEXT: &str = "ze_context_handle_t";

/// The classes, as yet with no methods.
pub(super) struct Classes<'a> {
    model: &'a Model,
    all: Vec<Class<'a>>,
    /// By the name of the handle behind all aliases, and by whether the class is Sysman's.
    indexes: HashMap<(String, bool), usize>,
    destroyers: HashSet<&'a str>,
}

impl<'a> Classes<'a> {
    pub(super) fn of(model: &'a Model) -> Self {
        let mut handles: Vec<_> = model
            .items()
            .iter()
            .filter(|it| has_class(model, it))
            .collect();
        handles.sort_by_key(|it| it.availability.since);
        let mut this = Self {
            model,
            all: Vec::new(),
            indexes: HashMap::new(),
            destroyers: HashSet::new(),
        };
        for handle in handles {
            let base = match &handle.kind {
                Kind::Alias { of } => model.resolve(of).base,
                _ => handle.name.clone(),
            };
            let name = handle
                .name
                .trim_end_matches("_t")
                .trim_end_matches("_handle");
            this.all.push(Class {
                handle,
                words: name.split_once('_').map_or(name, |it| it.1).to_owned(),
                destroyer: None,
                is_shared: true,
                is_permanent: base == DRIVER || base == "ze_device_handle_t",
                methods: Vec::new(),
            });
            this.indexes.insert(
                (base, handle.namespace == Namespace::Zes),
                this.all.len() - 1,
            );
        }
        let mut functions: Vec<_> = model.functions().collect();
        functions.sort_by_key(|it| (it.namespace == Namespace::Zex, it.availability.since));
        functions.iter().for_each(|it| this.note_destroyers(it));
        functions.iter().for_each(|it| this.note_threads(it));
        functions
            .iter()
            .rev()
            .for_each(|it| this.note_sysman_name(it));
        this
    }

    /// The oldest creator decides how an object from a raw handle is destroyed.
    fn note_destroyers(&mut self, creator: &'a Item) {
        for (index, param) in creator.fields().iter().enumerate() {
            if let Some(class) = self.index(creator, param)
                && let Some(destroyer) = self.destroyer(creator, index)
            {
                self.all[class].destroyer.get_or_insert(destroyer);
                self.destroyers.insert(&destroyer.name);
            }
        }
    }

    /// Only a function as old as its class counts, so that a new release takes no sharing away.
    fn note_threads(&mut self, function: &Item) {
        if let Some(Threads::OneForEach(words)) = function.function().map(|it| &it.threads)
            && let Some(index) = self.receiver(function)
            && !self.is_destroyer(function)
        {
            let class = &mut self.all[index];
            let is_as_old = function.availability.since <= class.handle.availability.since;
            if is_as_old && class.destroyer.is_some() && is_named(class, words) {
                class.is_shared = false;
            }
        }
    }

    /// Sysman abbreviates its handles, as in `pwr`, and spells out the names of their tables.
    fn note_sysman_name(&mut self, function: &Item) {
        if let Some(index) = self.receiver(function)
            && let Some((table, _)) = self.model.slot(&function.name)
            && self.all[index].handle.namespace == Namespace::Zes
            && !self.all[index].is_permanent
        {
            let name = &self.model.tables()[table].class;
            self.all[index].words = snake_case(name.trim_end_matches("Exp"));
        }
    }

    pub(super) fn all(&self) -> &[Class<'a>] {
        &self.all
    }

    /// The class of the handles that a parameter holds or points at.
    pub(super) fn of_param(&self, function: &Item, param: &Field) -> Option<&Class<'a>> {
        Some(&self.all[self.index(function, param)?])
    }

    fn index(&self, function: &Item, param: &Field) -> Option<usize> {
        self.find(self.model.resolve(&param.ty).base, function.namespace)
    }

    /// A function of Sysman means Sysman's driver and device, whichever alias it is declared with.
    fn find(&self, handle: String, namespace: Namespace) -> Option<usize> {
        let is_sysman = namespace == Namespace::Zes;
        let own = self.indexes.get(&(handle.clone(), is_sysman));
        own.or_else(|| self.indexes.get(&(handle, !is_sysman)))
            .copied()
    }

    /// The class of the first parameter, if that is one handle that the call needs and does not release.
    pub(super) fn receiver(&self, function: &Item) -> Option<usize> {
        let first = function.fields().first()?;
        let is_one = self.model.resolve(&first.ty).pointers.is_empty();
        if !is_one || first.optional || first.ownership.is_some() {
            return None;
        }
        self.index(function, first)
    }

    /// The class that has the function as a method.
    pub(super) fn home_of(&self, function: &Item) -> Option<usize> {
        (self.receiver(function)).or_else(|| self.find(DRIVER.to_owned(), function.namespace))
    }

    /// The function that destroys an output, if it takes no more than the object and its context.
    pub(super) fn destroyer(&self, creator: &Item, output: usize) -> Option<&'a Item> {
        let destroyers = &self.model.meaning(&creator.name)?.destroyers;
        let (_, name) = destroyers.iter().find(|it| it.0 == output)?;
        let destroyer = self.model.get(name)?;
        let is_context = |it: &Field| self.model.resolve(&it.ty).is(CONTEXT);
        let is_released = |it: &Field| {
            it.ownership == Some(Ownership::Releases)
                && self.model.resolve(&it.ty).pointers.is_empty()
        };
        let fits = match destroyer.fields() {
            [object] => is_released(object),
            [context, object] => {
                is_context(context)
                    && is_released(object)
                    && creator.fields().first().is_some_and(is_context)
            }
            _ => false,
        };
        fits.then_some(destroyer)
    }

    pub(super) fn is_destroyer(&self, function: &Item) -> bool {
        self.destroyers.contains(function.name.as_str())
    }
}

fn has_class(model: &Model, item: &Item) -> bool {
    match &item.kind {
        Kind::Handle => item.namespace != Namespace::Zel,
        Kind::Alias { of } if item.namespace == Namespace::Zes => {
            let of = model.resolve(of);
            of.is(DRIVER) || of.is("ze_device_handle_t")
        }
        _ => false,
    }
}

/// Whether the spec's text means this class by these words, as it means `metric_query` by `query`.
pub(super) fn is_named(class: &Class<'_>, words: &str) -> bool {
    let name = class
        .words
        .trim_end_matches("_exp")
        .trim_end_matches("_ext");
    format!("_{name}").ends_with(&format!("_{words}"))
}
