//! The spec's rules for spelling names.

use super::Namespace;

/// A function's name without its prefix: `MemFree` for `zeMemFree`.
#[doc(hidden)]
pub fn stem(function: &str) -> &str {
    let prefixes = Namespace::ALL.iter().rev();
    let mut stems = prefixes.filter_map(|namespace| function.strip_prefix(namespace.prefix()));
    stems.next().unwrap_or(function)
}

/// The spec's own snake case: `rtas_builder_exp` for `RTASBuilderExp`.
///
/// It is written by hand because it gives names in Intel's headers, and `heck` splits differently
/// after a digit: Intel has `get_p2_p_properties` for `GetP2PProperties`, and `heck` `get_p2p_properties`.
#[doc(hidden)]
pub fn snake_case(name: &str) -> String {
    let bytes = name.as_bytes();
    let mut snake = String::with_capacity(name.len() + 8);
    for (index, c) in name.char_indices() {
        if c.is_ascii_uppercase() && index > 0 {
            let (before, after) = (bytes[index - 1], bytes.get(index + 1));
            let ends_word = before.is_ascii_lowercase() || before.is_ascii_digit();
            if ends_word || after.is_some_and(u8::is_ascii_lowercase) {
                snake.push('_');
            }
        }
        snake.push(c.to_ascii_lowercase());
    }
    snake
}

/// The name that an experimental function or type gets when it is promoted: `…Ext` for `…Exp2`.
pub(crate) fn ext_twin(name: &str) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    if let Some(stem) = name.trim_end_matches(is_digit).strip_suffix("Exp") {
        return Some(format!("{stem}Ext"));
    }
    let (before, after) = name.match_indices("_exp").find_map(|(at, mark)| {
        let after = name[at + mark.len()..].trim_start_matches(is_digit);
        after.starts_with('_').then_some((&name[..at], after))
    })?;
    Some(format!("{before}_ext{after}"))
}

pub(crate) fn is_identifier(name: &str) -> bool {
    let word = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    word && name.len() <= 200 && name.starts_with(|c: char| !c.is_ascii_digit())
}
