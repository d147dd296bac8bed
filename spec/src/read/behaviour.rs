//! What a function's text says about threads, and about results that are no errors.

use super::document::substitute;
use super::{Document, prose};
use crate::Threads;

/// The strictest of the function's sentences about simultaneous threads.
pub(super) fn threads(document: Document<'_>) -> Threads {
    let stated = prose::texts(document, "details").filter_map(threads_in);
    stated.max().unwrap_or_default()
}

fn threads_in(sentence: &str) -> Option<Threads> {
    let sentence = sentence.to_ascii_lowercase();
    let (before, after) = sentence.split_once("simultaneous threads")?;
    let forbids = (prose::words(before).iter()).any(|it| matches!(*it, "not" | "never" | "cannot"));
    Some(match (forbids, &prose::words(after)[..]) {
        (
            false,
            [] | ["with", "the", "same", _, "handle"] | ["with", "the", "same", _, _, "handle"],
        ) => Threads::Any,
        (true, ["with", "the", "same", rest @ ..]) => {
            match rest.iter().position(|&word| word == "handle") {
                Some(end) => Threads::OneForEach(rest[..end].join("_")),
                None => Threads::One,
            }
        }
        // A permission with a condition is no permission.
        _ => Threads::One,
    })
}

/// The results that the function's text names, and that are neither `SUCCESS` nor errors.
pub(super) fn answers(document: Document<'_>) -> Vec<String> {
    let mut answers = Vec::new();
    let texts = prose::texts(document, "returns").chain(prose::texts(document, "details"));
    for text in texts.filter(|text| text.contains("_RESULT_")) {
        let text = substitute(text);
        let is_answer = |word: &&str| {
            let name = word.strip_prefix("ZE_RESULT_");
            name.is_some_and(|name| name != "SUCCESS" && !name.contains("ERROR"))
        };
        answers.extend(
            prose::words(&text)
                .into_iter()
                .filter(is_answer)
                .map(str::to_owned),
        );
    }
    answers.sort();
    answers.dedup();
    answers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_permission_allows_any_threads() {
        let list = || Some(Threads::OneForEach("command_list".to_owned()));
        for (sentence, expected) in [
            ("Call it from simultaneous threads.", Some(Threads::Any)),
            (
                "Fine in simultaneous threads with the same Kernel handle.",
                Some(Threads::Any),
            ),
            (
                "**Not** in simultaneous threads with the same command list handle.",
                list(),
            ),
            (
                "Not in simultaneous threads with the same command list handle, ever",
                list(),
            ),
            (
                "Not in simultaneous threads with the same pointer.",
                Some(Threads::One),
            ),
            ("Never in simultaneous threads", Some(Threads::One)),
            (
                "Fine in simultaneous threads if the modules differ.",
                Some(Threads::One),
            ),
            ("It is lock-free.", None),
        ] {
            assert_eq!(threads_in(sentence), expected, "{sentence}");
        }
    }
}
