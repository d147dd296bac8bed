//! The words of a method's name.

use crate::{Class, Count, Item, Namespace, snake_case, stem};

/// The words of a function's name, and apart from them a suffix such as `exp2`.
fn split(function: &Item) -> (Vec<String>, Option<String>) {
    let snake = snake_case(stem(&function.name)).replace("p2_p", "p2p");
    let mut words: Vec<_> = snake.split('_').map(str::to_owned).collect();
    let is_suffix = |word: &mut String| {
        matches!(
            word.trim_end_matches(|c: char| c.is_ascii_digit()),
            "ex" | "ext" | "exp"
        )
    };
    let suffix = words.pop_if(is_suffix);
    (words, suffix)
}

/// Whether the name says that the function only asks for something.
pub(super) fn is_query(function: &Item) -> bool {
    let (words, _) = split(function);
    let says = |verbs: &str| {
        verbs
            .split(' ')
            .any(|verb| words.iter().any(|it| it == verb))
    };
    says("get enum is can") && !says("set reset clear create open append next")
}

/// `properties` for `zeDeviceGetProperties`, `devices` for `zeDeviceGet`, `create_fence` for `zeFenceCreate`.
pub(super) fn of_method(class: &Class<'_>, function: &Item) -> String {
    let (mut words, suffix) = split(function);
    let own: Vec<_> = class.words.split('_').collect();
    // The suffix of `tracer_exp` stands in the middle of its functions' names, and that of `rtas_builder_ext` at the end.
    let shared = words.iter().zip(&own).take_while(|(a, b)| a == b).count();
    let rest_is_filler = own[shared..]
        .iter()
        .all(|it| matches!(*it, "ext" | "exp" | "session"));
    if rest_is_filler && shared < words.len() && words[shared..] != ["get"] {
        words.drain(..shared);
    }

    let position = |verb: &str| {
        words
            .iter()
            .position(|it| it == verb)
            .filter(|_| words.len() > 1)
    };
    if let Some(index) = position("get").or_else(|| position("enum")) {
        words.remove(index);
        let lists = (function.fields().iter()).any(|it| matches!(it.count, Some(Count::Behind(_))));
        if index == words.len() && lists {
            let last = &mut words[index - 1];
            *last = match last.strip_suffix("ex") {
                Some(stem) => format!("{stem}ices"),
                None => format!("{last}s"),
            };
        }
    } else if let Some(index) = position("create") {
        words[..=index].rotate_right(1);
    }

    // The spec may later take the plain name of a function that only Intel's driver has.
    if function.namespace == Namespace::Zex && words[0] != "intel" {
        words.insert(0, "intel".to_owned());
    }
    words.extend(suffix);
    words.join("_")
}
