//! Which function destroys what another one creates.

use std::cmp::Reverse;

use super::Words;
use crate::model::ext_twin;
use crate::resolve::tsv::{Row, rows};
use crate::{Field, Item, Model, Ownership, Result, snake_case};

/// The words by which a name says that the caller owns what the function yields.
const CREATING: &str = "create alloc reserve open import instantiate attach end link inspect";

/// Each function that releases something, with the type that it releases.
pub(super) struct Destroyers<'a> {
    model: &'a Model,
    all: Vec<(&'a Item, String)>,
    /// The functions and parameters for which `arguments.tsv` says `creates`.
    stated: Vec<(&'static str, &'static str)>,
}

impl<'a> Destroyers<'a> {
    pub(super) fn of(model: &'a Model) -> Result<Self> {
        let all = model.functions().flat_map(|function| {
            let params = function.fields().iter();
            params
                .filter(|param| param.ownership == Some(Ownership::Releases))
                .map(move |param| (function, model.resolve(&param.ty).base))
        });
        let rows: Vec<Row<4>> = rows!("arguments.tsv")?;
        let stated = rows.iter().filter(|row| row.cells[2] == "creates");
        Ok(Self {
            model,
            all: all.collect(),
            stated: stated.map(|row| (row.cells[0], row.cells[1])).collect(),
        })
    }

    /// Whether the function's name or an overlay says that the caller owns this output.
    pub(super) fn is_surely_created(&self, function: &Item, output: &Field) -> bool {
        let words = Words::of(function);
        let is_stated =
            |&(name, param): &(&str, &str)| param == output.name && super::follows(function, name);
        CREATING.split(' ').any(|verb| words.say(verb)) || self.stated.iter().any(is_stated)
    }

    /// What was opened from an IPC handle is closed, and all else is destroyed or freed. Among
    /// several such functions, the one whose name starts most like the creator's is meant.
    pub(super) fn find(&self, creator: &Item, created: &Field) -> Option<String> {
        let ty = self.model.resolve(&created.ty).base;
        let is_ipc = |function| Words::of(function).say("ipc");
        let is_experimental = |function: &Item| ext_twin(&function.name).is_some();
        let candidates = self.all.iter().filter(|(function, released)| {
            // All memory is `void`, so its functions must also share their class.
            let is_related = ty != "void" || common_words(creator, function) > 1;
            *released == ty && is_ipc(function) == is_ipc(creator) && is_related
        });
        let (best, _) = candidates.max_by_key(|(function, _)| {
            let words = Words::of(function);
            (
                words.say("destroy") || words.say("free"),
                function.namespace == creator.namespace,
                common_words(creator, function),
                is_experimental(function) == is_experimental(creator),
                Reverse((function.name.len(), &function.name)),
            )
        })?;
        Some(best.name.clone())
    }
}

/// How many words both names start with, the namespace included.
fn common_words(a: &Item, b: &Item) -> usize {
    let (a, b) = (snake_case(&a.name), snake_case(&b.name));
    let pairs = a.split('_').zip(b.split('_'));
    pairs.take_while(|(a, b)| a == b).count()
}
