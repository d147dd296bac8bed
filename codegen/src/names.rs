//! From C names to Rust names. Every C identifier gives a Rust identifier that triggers no lint.

use std::collections::HashSet;
use std::sync::LazyLock;

use heck::ToUpperCamelCase;
use level_zero_spec::{Enumerator, Field, Item, Kind, snake_case, stem};

/// Rust's keywords, and the names that generated code needs for itself.
const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield Self ApiId CStr D Default FixedStr H None Option Send Some Sync";

fn is_reserved(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| RESERVED.split(' ').collect());
    NAMES.contains(name)
}

/// A name in snake case by Intel's rule, which `heck` does not reproduce, so that a Rust name has the
/// words of the C names around it. The name of a file can have any characters.
fn words(name: &str) -> String {
    let snake = snake_case(name);
    let words = snake.split(|c: char| !c.is_ascii_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

fn escape(name: String) -> String {
    match name.chars().next() {
        None => "_0".to_owned(),
        Some('0'..='9') => format!("_{name}"),
        _ if is_reserved(&name) => name + "_",
        _ => name,
    }
}

pub(crate) fn snake(name: &str) -> String {
    escape(words(name))
}

pub(crate) fn camel(name: &str) -> String {
    escape(words(name).to_upper_camel_case())
}

/// `DEVICE_NAME` for `ZE_DEVICE_NAME`, and `device_t` for `ze_device_t`.
fn unprefixed(name: &str) -> &str {
    name.split_once('_').map_or(stem(name), |(_, rest)| rest)
}

pub(crate) fn of_item(item: &Item) -> String {
    match item.kind {
        Kind::Constant(_) => escape(unprefixed(&item.name).to_ascii_uppercase()),
        Kind::Preset(_) => snake(unprefixed(&item.name)).to_ascii_uppercase(),
        Kind::Function(_) => snake(stem(&item.name)),
        _ => camel(unprefixed(
            item.name.strip_suffix("_t").unwrap_or(&item.name),
        )),
    }
}

/// Modules share a scope with types, so a module must escape a leading digit differently from a type.
pub(crate) fn of_module(file: &str) -> String {
    let name = snake(file);
    let prefix = if name.starts_with('_') { "file" } else { "" };
    format!("{prefix}{name}")
}

/// The name of a function's *marker*, the type that stands for the function.
pub(crate) fn of_marker(function: &Item) -> String {
    camel(stem(&function.name))
}

pub(crate) fn of_fields(fields: &[Field]) -> Vec<String> {
    let mut scope = Scope::default();
    fields
        .iter()
        .map(|field| scope.claim(snake(&field.name)))
        .collect()
}

/// Enumerators lose the words that they share with their type.
pub(crate) fn of_enumerators(item: &Item, enumerators: &[Enumerator]) -> Vec<String> {
    let mut scope = Scope::default();
    let short = |enumerator: &Enumerator| {
        let mut rest = enumerator.name.as_str();
        for word in item.name.trim_end_matches("_t").split('_') {
            let word = if word == "flags" { "flag" } else { word };
            match rest.split_once('_') {
                Some((first, after)) if first.eq_ignore_ascii_case(word) => rest = after,
                _ => break,
            }
        }
        let rest = if rest.contains(|c| c != '_') {
            rest
        } else {
            ""
        };
        scope.claim(escape(rest.to_ascii_uppercase()))
    };
    enumerators.iter().map(short).collect()
}

/// Names that must differ. Two C names can give one Rust name, and the later one then gains a `_`.
#[derive(Default)]
pub(crate) struct Scope(HashSet<String>);

impl Scope {
    /// A scope in which these names, with spaces between them, are taken.
    pub(crate) fn with(taken: &str) -> Self {
        Self(taken.split(' ').map(str::to_owned).collect())
    }

    /// `name` if it is free, and else `longer`.
    pub(crate) fn claim_or(&mut self, name: String, longer: &str) -> String {
        match self.0.contains(&name) {
            true => self.claim(longer.to_owned()),
            false => self.claim(name),
        }
    }

    pub(crate) fn claim(&mut self, mut name: String) -> String {
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use heck::ToSnakeCase;

    use super::*;

    #[test]
    fn awkward_names_become_plain_identifiers() {
        assert_eq!(snake("hRTASBuilder"), "h_rtas_builder");
        assert_eq!(snake("type"), "type_");
        assert_eq!(snake("Self"), "self_");
        assert_eq!(snake("a__b"), "a_b");
        assert_eq!(snake("_"), "_0");
        assert_eq!(camel("3d_widget"), "_3dWidget");
        assert_eq!(camel("option"), "Option_");
        assert_eq!(of_module("naïve-file"), "na_ve_file");
    }

    #[test]
    fn words_are_split_as_in_intels_headers_where_heck_differs() {
        assert_eq!(snake("GetP2PProperties"), "get_p2_p_properties");
        assert_eq!("GetP2PProperties".to_snake_case(), "get_p2p_properties");
    }
}
