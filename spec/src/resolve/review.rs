//! A *review* is a question about a release that no rule can settle. It comes with the overlay row that would
//! settle it.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::tsv::{Row, rows};
use crate::{Action, Count, Diagnostic, Direction, Field, Item, Kind, Model, Origin, Result, stem};

/// Each guess of a base searches all structs. A release has a handful of structs that need one.
const MAX_GUESSES: usize = 100;

/// A question for a person. Until it is answered, the generated code takes the safe side.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Review {
    question: Diagnostic,
    /// A line to paste. It has tabs, and else only identifiers and our own words.
    row: Option<String>,
}

impl Review {
    fn new(item: &Item, message: String, help: &str, row: String) -> Self {
        let question = Diagnostic::new(message).at(item.location.clone());
        Self {
            question: question.help(help),
            row: Some(row),
        }
    }
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.question)?;
        self.row.iter().try_for_each(|row| write!(f, "\n{row}"))
    }
}

impl Model {
    /// What the overlays should say about this release, and do not.
    #[doc(hidden)]
    pub fn reviews(&self) -> Result<Vec<Review>> {
        let mut reviews = unchained_structs(self)?;
        reviews.extend(unchecked_pointers(self));
        reviews.extend(unknown_appends(self));
        reviews.extend(maybe_borrowed_outputs(self));
        reviews.extend(unreviewed_methods(self)?);
        reviews.extend(aliases(self)?);
        reviews.extend(self.redundant_overlays.iter().map(|entry| Review {
            question: entry.clone().help("remove the entry"),
            row: None,
        }));
        Ok(reviews)
    }
}

/// Structs with a structure type that extend nothing, and that no parameter or member can hold.
fn unchained_structs(model: &Model) -> Result<Vec<Review>> {
    let declared = || model.items().iter().filter(|it| it.origin == Origin::Spec);
    let fields = declared().flat_map(Item::fields);
    let used: HashSet<_> = fields.map(|it| model.resolve(&it.ty).base).collect();
    let is_chainable = |item: &&Item| matches!(&item.kind, Kind::Struct(it) if it.is_chainable());
    let heads = declared().filter(is_chainable);
    let heads: Vec<_> = heads.filter(|it| used.contains(&it.name)).collect();

    let listed: HashSet<_> = rows!("extends.tsv")?
        .iter()
        .map(|row: &Row<3>| row.cells[0])
        .collect();

    let mut reviews = Vec::new();
    for item in declared().filter(|it| !used.contains(&it.name) && !listed.contains(&*it.name)) {
        if matches!(&item.kind, Kind::Struct(it) if it.extends.is_empty() && !it.stypes.is_empty())
        {
            let heads = if reviews.len() < MAX_GUESSES {
                &heads[..]
            } else {
                &[]
            };
            let (name, base) = (&item.name, likely_base(item, heads).unwrap_or("BASE"));
            reviews.push(Review::new(
                item,
                format!("`{name}` extends nothing, so `push_next` refuses it"),
                "add its base to spec/data/extends.tsv, or `-` if it has none; a base below is a guess:",
                format!("{name}\t{base}\tREASON"),
            ));
        }
    }
    Ok(reviews)
}

/// The descriptor or the properties whose name starts with most of the extension's words.
fn likely_base<'a>(extension: &Item, heads: &[&'a Item]) -> Option<&'a str> {
    let is_descriptor = |item: &Item| item.name.ends_with("_desc_t");
    let score = |head: &&&Item| {
        let pairs = head.name.split('_').zip(extension.name.split('_'));
        let shared = pairs.take_while(|(a, b)| a == b).count();
        (shared, std::cmp::Reverse(head.name.len()))
    };
    let alike = heads.iter();
    let alike = alike.filter(|head| is_descriptor(head) == is_descriptor(extension));
    // Every name shares its namespace.
    let best = alike.max_by_key(score).filter(|head| score(head).0 > 1)?;
    Some(&best.name)
}

/// One review for each item, since `pointers.tsv` has one row for each.
fn unchecked_pointers(model: &Model) -> Vec<Review> {
    let pointers: Vec<_> = model.unchecked_pointers().collect();
    let review = |pointers: &[(&Item, &Field)]| {
        let item = pointers[0].0;
        let fields: Vec<_> = pointers.iter().map(|(_, it)| it.name.as_str()).collect();
        Review::new(
            item,
            format!(
                "`{}` of `{}` may be device memory",
                fields.join("`, `"),
                item.name
            ),
            "mark a pointer `opaque` or `guarded` in spec/data/arguments.tsv, or, \
             if it is always host memory, add it to spec/data/pointers.tsv:",
            format!("{}\t{}", item.name, fields.join(" ")),
        )
    };
    let by_item = pointers.chunk_by(|a, b| a.0.name == b.0.name);
    by_item.map(review).collect()
}

fn unknown_appends(model: &Model) -> impl Iterator<Item = Review> {
    let is_unknown = |function: &&Item| {
        (model.meaning(&function.name)).is_some_and(|it| it.action == Action::Unknown)
    };
    model.functions().filter(is_unknown).map(|function| {
        Review::new(
            function,
            format!("`{}` is an append of unknown meaning", function.name),
            "say what its command does in spec/data/meanings.tsv, which lists the choices:",
            format!("{}\tother\tREASON", function.name),
        )
    })
}

fn unreviewed_methods(model: &Model) -> Result<Vec<Review>> {
    let methods = model.classes()?.into_iter().flat_map(|it| it.methods);
    let review = |function: &Item| {
        Review::new(
            function,
            format!(
                "the method for `{}` is unsafe, and may not need to be",
                function.name
            ),
            "say in spec/data/safety.tsv what its caller must ensure, or else that it is safe:",
            format!("{}\tsafe", function.name),
        )
    };
    Ok(methods
        .filter(|it| it.awaits_review)
        .map(|it| review(it.function))
        .collect())
}

fn maybe_borrowed_outputs(model: &Model) -> Vec<Review> {
    let mut reviews = Vec::new();
    for function in model.functions() {
        let name = &function.name;
        for &index in model.meaning(name).iter().flat_map(|it| &it.maybe_borrowed) {
            let output = &function.fields()[index].name;
            reviews.push(Review::new(
                function,
                format!(
                    "the name `{name}` does not say whether the caller must release `{output}`"
                ),
                "say `creates` or `borrows` in spec/data/arguments.tsv:",
                format!("{name}\t{output}\tcreates\tREASON"),
            ));
        }
    }
    reviews
}

/// Names that drivers offer, and that look like those of functions which no driver offers.
fn aliases(model: &Model) -> Result<Vec<Review>> {
    let mut unbound = BTreeSet::new();
    for row in rows!("intel-gpu-functions.tsv")? {
        let [name, route, _first, _last] = row.cells;
        if route == "name" && model.get(name).is_none() {
            unbound.insert(name);
        }
    }
    let is_unoffered = |item: &&Item| item.function().is_some_and(|it| it.offers.is_empty());
    let mut reviews = Vec::new();
    for function in model.functions().filter(is_unoffered) {
        let (name, plain) = (&function.name, plain_name(&function.name));
        for alias in unbound.iter().filter(|it| plain_name(it) == plain) {
            reviews.push(Review::new(
                function,
                format!("Intel's driver offers `{alias}` by name, which may be an alias of `{name}`"),
                "compare the parameters with the driver's header, and add this to spec/data/zex.yml; \
                 if they differ, correct them and leave out `alias_of`:",
                alias_entry(alias, function),
            ));
        }
    }
    Ok(reviews)
}

/// A function's namespace and name, without the marks of a vendor or an extension.
fn plain_name(function: &str) -> (&str, &str) {
    let name = stem(function);
    let prefix = function[..function.len() - name.len()].trim_end_matches('x');
    let name = name.strip_prefix("Intel").unwrap_or(name);
    let unmarked = name.strip_suffix("Ext").or(name.strip_suffix("Exp"));
    (prefix, unmarked.unwrap_or(name))
}

/// A document for `zex.yml`, on one line.
fn alias_entry(alias: &str, function: &Item) -> String {
    let params: Vec<_> = function.fields().iter().map(parameter).collect();
    let (name, params) = (&function.name, params.join(", "));
    let returns = function.function().map(|it| &it.signature.returns);
    let returns = match returns.filter(|ty| !ty.is("ze_result_t")) {
        Some(ty) => format!(", returntype: \"{ty}\""),
        None => String::new(),
    };
    format!("--- {{type: function, name: {alias}, alias_of: {name}{returns}, params: [{params}]}}")
}

/// A parameter as `zex.yml` spells it.
fn parameter(field: &Field) -> String {
    let direction = match field.direction {
        Direction::In => "in",
        Direction::Out => "out",
        Direction::InOut => "in,out",
    };
    let optional = if field.optional { "[optional]" } else { "" };
    let range = match &field.count {
        Some(Count::Fixed(count)) => format!("[range(0, {count})]"),
        Some(Count::Value(name)) => format!("[range(0, {name})]"),
        Some(Count::Behind(name)) => format!("[range(0, *{name})]"),
        Some(Count::Unknown) | None => String::new(),
    };
    let (ty, name) = (&field.ty, &field.name);
    format!("{{type: \"{ty}\", name: {name}, desc: \"[{direction}]{optional}{range}\"}}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Namespace, Snapshot, read};

    #[test]
    fn suggested_aliases_can_be_pasted_one_below_another() {
        let model = Model::new(Snapshot::pinned().unwrap()).unwrap();
        let functions: Vec<_> = model.functions().collect();
        let entries = functions
            .iter()
            .map(|it| alias_entry("zexAlias", it) + "\n");
        let aliases = read::overlay(Namespace::Zex, &entries.collect::<String>()).unwrap();
        assert_eq!(aliases.len(), functions.len());
        for (alias, function) in aliases.iter().zip(functions) {
            let alias_of = alias.function().unwrap().alias_of.as_ref();
            assert_eq!(alias_of, Some(&function.name));
            assert!(
                alias
                    .types()
                    .map(|it| it.0)
                    .eq(function.types().map(|it| it.0))
            );
        }
    }
}
