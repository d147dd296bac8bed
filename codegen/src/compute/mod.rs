//! The generated part of `level-zero-compute`: a type for each *class*, which is a type of handle, and a method
//! for each function.
//!
//! The generated code uses the macros and helpers of that crate's module `object`.

mod checks;
mod method;
mod types;

use std::collections::BTreeMap;

use level_zero_spec::{Class, Item, Namespace};
use quote::quote;
use rayon::prelude::*;

use crate::context::{Context, ident};
use crate::docs;
use crate::names::{self, Scope};
use crate::render::{self, Text};
use types::Types;

const ROOT: &str = "compute/src/generated";
const PRELUDE: &str = "use super::*;";
/// The methods that every object has.
const TAKEN: &str = "as_raw into_raw from_raw borrow_raw driver clone drop fmt from into node wrap";

pub(crate) fn files(cx: &Context<'_>, classes: &[Class<'_>]) -> Vec<(String, String)> {
    let types = Types::new(cx, classes);
    let mut files: Vec<_> = classes
        .par_iter()
        .map(|class| {
            let name = types.name(class.handle);
            (
                format!("{}/{}", name.module, name.file),
                file(&types, class),
            )
        })
        .collect();
    for module in types::MODULES {
        let names = classes.iter().map(|it| types.name(it.handle));
        let mut own: Vec<_> = names
            .filter(|it| it.module == module)
            .map(|it| &*it.file)
            .collect();
        own.sort();
        let index = render::index(PRELUDE, "pub", own.into_iter());
        files.push((format!("{module}/mod"), index));
    }
    files.push(("checks".to_owned(), checks::file(cx, classes)));
    files.push(("destroy".to_owned(), destroyers(cx, classes)));
    files.push((
        "mod".to_owned(),
        include_str!("../../templates/compute/mod.rs").to_owned(),
    ));
    let place = |(path, text)| (format!("{ROOT}/{path}.rs"), text);
    files.into_iter().map(place).collect()
}

fn file(types: &Types<'_>, class: &Class<'_>) -> String {
    let (cx, mut text) = (types.cx, Text::new(PRELUDE));
    let (name, raw) = (ident(&types.name(class.handle).ty), cx.path(class.handle));
    let mut lines = vec![docs::summary(cx.model, class.handle)];
    if let Some(destroyer) = class.destroyer {
        lines.push(String::new());
        lines.push(format!(
            "One that the program has created keeps its parents alive, and is destroyed on drop, as by `{}`.",
            destroyer.name
        ));
    }
    if !class.is_shared {
        lines.push(
            "The spec allows only one thread at a time to use it, so it is not `Sync`.".to_owned(),
        );
    }
    let (docs, c_name) = (docs::lines(&lines), &class.handle.name);
    let sharing = ident(if class.is_shared {
        "Shared"
    } else {
        "Exclusive"
    });
    text.invocation(
        "object",
        quote!(#docs #[doc(alias = #c_name)] pub struct #name(#raw, #sharing);),
    );
    if let Some(destroyer) = class.destroyer {
        text.line(format!(
            "destroyed_by!({name}, {raw_text}, destroy::{});",
            cx.method(destroyer),
            raw_text = cx.path_text(class.handle)
        ));
    }

    // Older functions choose first, so that a new release takes no name away.
    let mut scope = Scope::with(TAKEN);
    let mut functions = Vec::new();
    for method in &class.methods {
        let short = names::snake(&method.words);
        let own = scope.claim_or(short, cx.method(method.function));
        functions.push(method::functions(types, method, &own, &mut scope));
    }
    text.functions(&name, functions);
    text.finish()
}

/// A function for each destroyer, of the one type that an object stores.
fn destroyers(cx: &Context<'_>, classes: &[Class<'_>]) -> String {
    let methods = classes.iter().flat_map(|class| &class.methods);
    let named = methods
        .flat_map(|it| &it.passing)
        .filter_map(|&it| method::destroyer(it));
    let all: BTreeMap<&str, &Item> = named
        .chain(classes.iter().filter_map(|it| it.destroyer))
        .map(|it| (it.name.as_str(), it))
        .collect();
    let rows = all.values().map(|it| {
        let context = if it.fields().len() == 2 {
            " in context"
        } else {
            ""
        };
        format!("{} {}{context};", it.name, cx.method(it))
    });
    let mut text = Text::new(PRELUDE);
    text.rows("destroyers", "", rows);
    text.finish()
}

/// The public module that has a namespace's types.
fn module_of(namespace: Namespace) -> &'static str {
    match namespace {
        Namespace::Zes => "sysman",
        Namespace::Zet => "tools",
        _ => "objects",
    }
}
