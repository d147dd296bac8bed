//! Deriving a class for each handle, and a method for each function.
//!
//! `classes` finds the classes, `passing` gives each parameter its form, `conditions` lists what
//! those forms cannot ensure, and `names` names the method.

mod classes;
mod conditions;
mod data;
mod names;
mod passing;

pub(super) use conditions::unmatched_rows;

use crate::{Action, Answers, Class, Item, Method, Model, Result, Threads};
use classes::Classes;
use conditions::Verdicts;

impl Model {
    /// Every class, oldest first. A function that destroys an object is no method.
    #[doc(hidden)]
    pub fn classes(&self) -> Result<Vec<Class<'_>>> {
        let (classes, verdicts) = (Classes::of(self), Verdicts::read()?);
        let mut functions: Vec<_> = self.functions().collect();
        functions.sort_by_key(|it| (it.availability.since, &it.name));
        functions.retain(|function| !classes.is_destroyer(function));

        let mut all = classes.all().to_vec();
        for function in functions {
            if let Some(index) = classes.home_of(function) {
                let method = method(self, &classes, &verdicts, &all[index], function);
                all[index].methods.push(method);
            }
        }
        Ok(all)
    }

    /// The structs that can be chained to an output, and that hold no pointer for the driver to follow.
    #[doc(hidden)]
    pub fn plain_extensions(&self) -> impl Iterator<Item = &Item> {
        self.items()
            .iter()
            .filter(|item| data::is_plain_extension(self, item))
    }
}

fn method<'a>(
    model: &'a Model,
    classes: &Classes<'a>,
    verdicts: &Verdicts,
    class: &Class<'a>,
    function: &'a Item,
) -> Method<'a> {
    let mut method = Method {
        function,
        words: names::of_method(class, function),
        passing: passing::of(model, classes, function),
        answers: answers(model, function),
        takes_turns: may_race(class, function),
        conditions: Vec::new(),
        awaits_review: false,
    };
    conditions::add(model, verdicts, &mut method);
    method
}

fn answers(model: &Model, function: &Item) -> Answers {
    let Some(it) = function
        .function()
        .filter(|it| it.signature.returns.is("ze_result_t"))
    else {
        return Answers::None;
    };
    let names: Vec<_> = it.answers.iter().map(String::as_str).collect();
    let polls = (model.meaning(&function.name)).is_some_and(|it| it.action == Action::QueryStatus);
    match names[..] {
        [] if !polls => Answers::None,
        [] | ["ZE_RESULT_NOT_READY"] => Answers::NotReady,
        ["ZE_RESULT_QUERY_FALSE", "ZE_RESULT_QUERY_TRUE"] => Answers::TrueOrFalse,
        _ => Answers::Several,
    }
}

/// Whether two threads can be in the function at once, in a way that the spec does not allow.
fn may_race(class: &Class<'_>, function: &Item) -> bool {
    match function.function().map(|it| &it.threads) {
        Some(Threads::Any) => false,
        Some(Threads::Unstated) => class.is_shared,
        Some(Threads::OneForEach(words)) => class.is_shared || !classes::is_named(class, words),
        _ => true,
    }
}
