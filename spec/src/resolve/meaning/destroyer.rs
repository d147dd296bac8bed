//! Which function destroys what another one creates.

use std::cmp::Reverse;

use super::Words;
use crate::{Field, Item, Model, Ownership, snake_case};

/// Each function that releases something, with the type that it releases.
pub(super) struct Destroyers<'a> {
    model: &'a Model,
    all: Vec<(&'a Item, String)>,
}

impl<'a> Destroyers<'a> {
    pub(super) fn of(model: &'a Model) -> Self {
        let all = model.functions().flat_map(|function| {
            let params = function.fields().iter();
            params
                .filter(|param| param.ownership == Some(Ownership::Releases))
                .map(move |param| (function, model.resolve(&param.ty).base))
        });
        Self {
            model,
            all: all.collect(),
        }
    }

    /// What was opened from an IPC handle is closed, and all else is destroyed or freed. Among
    /// several such functions, the one whose name starts most like the creator's is meant.
    pub(super) fn find(&self, creator: &Item, created: &Field) -> Option<String> {
        let ty = self.model.resolve(&created.ty).base;
        let is_ipc = |function| Words::of(function).say("ipc");
        let candidates = self.all.iter().filter(|(function, released)| {
            // All memory is `void`, so its functions must also share their class.
            let is_related = ty != "void" || common_words(creator, function) > 1;
            *released == ty && is_ipc(function) == is_ipc(creator) && is_related
        });
        let (best, _) = candidates.max_by_key(|(function, _)| {
            (
                function.namespace == creator.namespace,
                common_words(creator, function),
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
