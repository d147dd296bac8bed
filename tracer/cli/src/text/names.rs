//! Names that users type: patterns for them, and help with a mistyped one.

use wildmatch::WildMatch;

/// Whether the whole of `name` matches `pattern`, in which `*` is any text and `?` any one character.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern).matches(name)
}

/// Whether `--only` and `--except` with these patterns choose a function.
pub(crate) fn is_chosen(name: &str, only: &[String], except: &[String]) -> bool {
    let is_in = |patterns: &[String]| patterns.iter().any(|it| matches(it, name));
    (only.is_empty() || is_in(only)) && !is_in(except)
}

/// Says that there is no `kind` of this name, and suggests the nearest.
pub(crate) fn unknown<'a>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    let typed: String = name.to_lowercase().chars().take(100).collect();
    let distance = |it: &&str| {
        let to = |name: &str| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
        // A name that was cut short counts as one mistake, however much is missing.
        let start = it.get(..typed.len() + 1).unwrap_or(it);
        (to(it).min(to(start) + 1), to(it))
    };
    match known.into_iter().min_by_key(distance) {
        Some(nearest) => format!("there is no {kind} {name:?}; did you mean {nearest}?"),
        None => format!("there is no {kind} {name:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::{matches, unknown};

    #[test]
    fn mistyped_start_of_a_name_suggests_that_name() {
        let known = ["zeMemFree", "zeMemFreeExt", "zeMemAllocDevice"];
        assert!(unknown("function", "zeMemAloc", known).ends_with("zeMemAllocDevice?"));
        assert!(unknown("function", "zeMemFre", known).ends_with("zeMemFree?"));
    }

    #[test]
    fn pattern_must_fit_the_whole_name() {
        for pattern in ["zeMemFree", "ze*", "*Free", "*e*e*e", "ze?emFree", "**"] {
            assert!(matches(pattern, "zeMemFree"), "{pattern}");
        }
        for pattern in ["", "zeMem", "Mem*", "zeMemFree?", "*x*"] {
            assert!(!matches(pattern, "zeMemFree"), "{pattern}");
        }
    }

    #[test]
    fn only_star_and_question_mark_are_special() {
        assert!(matches("*[2]{a,b}\\?", "f[2]{a,b}\\µ"));
        assert!(!matches("[ab]", "a"));
        assert!(matches("a*c", "a*bc"));
        assert!(matches("*", "") && matches("", "") && !matches("?", ""));
    }
}
