//! Deriving what each function means, by rule and from `meanings.tsv`.
//!
//! A rule needs both the words and the parameters to fit. An append that fits no rule is unknown.

mod action;
mod destroyer;
mod purpose;

use std::collections::HashMap;

use super::tsv::{Row, rows};
use crate::model::ext_twin;
use crate::{Action, Diagnostic, Item, Meaning, Model, Ownership, Purpose, Result, snake_case};

pub(super) struct Derived {
    pub(super) meanings: HashMap<String, Meaning>,
    /// The overlay's rows that name nothing in this release.
    pub(super) unmatched: Vec<Diagnostic>,
}

/// The words of a function's name, in lower case.
struct Words(String);

impl Words {
    fn of(function: &Item) -> Self {
        // The 2 of `Create2` or `Exp2` numbers a revision.
        let name = function.name.trim_end_matches(|c: char| c.is_ascii_digit());
        Self(format!("_{}_", snake_case(name)))
    }

    /// Whether the name has these words, given in snake case, in a row.
    fn say(&self, words: &str) -> bool {
        self.0.contains(&format!("_{words}_"))
    }

    /// Whether the name ends with these words, apart from `WithParameters` and a suffix such as `Exp2`.
    fn end_with(&self, words: &str) -> bool {
        let mut name = self.0.trim_end_matches('_');
        for suffix in ["_ext", "_exp", "_with_parameters"] {
            name = name.strip_suffix(suffix).unwrap_or(name);
        }
        name.ends_with(&format!("_{words}"))
    }

    /// Whether the name has `Append` as its verb, which `GetAppendMode` has not.
    fn say_append(&self) -> bool {
        let Some((before, _)) = self.0.split_once("_append_") else {
            return false;
        };
        !(before.split('_')).any(|word| matches!(word, "get" | "set" | "is"))
    }
}

/// What a row of the overlay says.
enum Fact {
    Action(Action),
    WrittenOnFailure(&'static str),
}

pub(super) fn derive(model: &Model) -> Result<Derived> {
    let (mut facts, mut unmatched) = (Vec::new(), Vec::new());
    for row in rows!("meanings.tsv")? {
        let [name, meaning, _reason] = row.cells;
        let fact = match meaning.strip_prefix("on_failure=") {
            Some(param) => Fact::WrittenOnFailure(param),
            None => Fact::Action(row.parse(meaning)?),
        };
        unmatched.extend(mismatch(model, &row, &fact));
        facts.push((name, fact));
    }
    let destroyers = destroyer::Destroyers::of(model)?;
    let meanings = model.functions().map(|function| {
        let facts = facts.iter().filter(|(name, _)| follows(function, name));
        let facts: Vec<&Fact> = facts.map(|(_, fact)| fact).collect();
        let meaning = of_function(model, function, &facts, &destroyers);
        (function.name.clone(), meaning)
    });
    Ok(Derived {
        meanings: meanings.collect(),
        unmatched,
    })
}

fn mismatch(model: &Model, row: &Row<3>, fact: &Fact) -> Option<Diagnostic> {
    let name = row.cells[0];
    let missing = match (model.get(name), fact) {
        (None, _) => name.to_owned(),
        (Some(function), Fact::WrittenOnFailure(param))
            if !function.fields().iter().any(|it| it.name == *param) =>
        {
            format!("{name}.{param}")
        }
        _ => return None,
    };
    let message = format!("this overlay entry matches nothing: the release has no `{missing}`");
    Some(row.error(message).help("correct the entry, or remove it"))
}

/// Whether a row for `original` holds for this function too.
pub(super) fn follows(function: &Item, original: &str) -> bool {
    let alias_of = function.function().and_then(|it| it.alias_of.as_deref());
    let is_twin = ext_twin(original).is_some_and(|twin| twin == function.name);
    function.name == original || alias_of == Some(original) || is_twin
}

fn of_function(
    model: &Model,
    function: &Item,
    facts: &[&Fact],
    destroyers: &destroyer::Destroyers<'_>,
) -> Meaning {
    let (words, params) = (Words::of(function), function.fields());
    let signature = purpose::Signature::of(model, params);
    let mut is_append = words.say_append() && signature.has_command_list();
    let stated = facts.iter().find_map(|fact| match fact {
        Fact::Action(action) => Some(*action),
        Fact::WrittenOnFailure(_) => None,
    });
    let mut action = match stated {
        Some(action) => action,
        None if is_append => action::of_append(&words, &signature),
        None => action::of_other(&words, &signature, params),
    };
    // A function with a command list and a signal event appends, whatever its name says.
    let has_events = signature.has(Purpose::SignalEvent) || signature.has(Purpose::WaitEvents);
    if !is_append && signature.has_command_list() && has_events {
        is_append = stated.is_some() || action == Action::Other;
        if is_append {
            action = stated.unwrap_or(Action::Unknown);
        }
    }
    let mut purposes = signature.purposes(action, is_append);
    if words.say("indirect") {
        // The device reads the count when the command runs.
        purposes.retain(|(purpose, _)| *purpose != Purpose::GroupCount);
    }
    if is_append && stated.is_none() && !signature.is_explained_by(action, &purposes) {
        action = Action::Unknown;
    }

    let (created, maybe_borrowed): (Vec<_>, _) = (0..params.len())
        .filter(|&index| params[index].ownership == Some(Ownership::Creates))
        .partition(|&index| destroyers.is_surely_created(function, &params[index]));
    let is_stated = |name: &str| {
        (facts.iter()).any(|fact| matches!(fact, Fact::WrittenOnFailure(param) if *param == name))
    };
    let written_on_failure = (0..params.len()).filter(|&index| {
        let param = &params[index];
        let is_log = param.ty.base == "ze_module_build_log_handle_t";
        is_stated(&param.name) || (is_log && param.ownership == Some(Ownership::Creates))
    });
    Meaning {
        action,
        is_append,
        purposes,
        destroyers: (created.into_iter())
            .filter_map(|index| Some((index, destroyers.find(function, &params[index])?)))
            .collect(),
        written_on_failure: written_on_failure.collect(),
        maybe_borrowed,
    }
}
