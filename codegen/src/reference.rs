//! The page that lists every function with its version, its drivers and the ways to trace it.

use std::fmt::Write;

use level_zero_spec::{Item, Model, Namespace, Offer, Role, Route};

use crate::docs;

const INTRODUCTION: &str = "\
- **Since** is the version of the spec that added the function.
- **First driver** is the first release of Intel's GPU driver for Linux that offers it, in a dispatch table unless it
  says \"by name\". It was read from the driver's source, not tried on a GPU: an offered function may still answer
  `UNSUPPORTED_FEATURE`.
- **Tracing** lists what can see a call: `wrapper` is this project's own, `zel` the loader's tracing layer, and `zet`
  the driver's `zetTracerExp`.

Programs get the same facts from `level_zero_api::ApiId`.";

pub(crate) fn page(model: &Model) -> String {
    let mut page = format!(
        "# Availability\n\nEvery function of spec {}.\n\n{INTRODUCTION}\n",
        model.release()
    );
    if let [oldest, .., newest] = model.driver_releases() {
        let _ = writeln!(page, "The table covers drivers {oldest} to {newest}.");
    }
    for &namespace in Namespace::ALL {
        let mut functions: Vec<_> = model
            .functions()
            .filter(|it| it.namespace == namespace)
            .collect();
        if functions.is_empty() {
            continue;
        }
        functions.sort_by_key(|function| &function.name);
        let _ = writeln!(
            page,
            "\n## {}\n\n{}\n",
            namespace.prefix(),
            docs::of_namespace(namespace)
        );
        page += "| Function | Since | First driver | Tracing | Notes |\n|---|---|---|---|---|\n";
        page.extend(functions.into_iter().map(|function| row(model, function)));
    }
    page
}

fn row(model: &Model, item: &Item) -> String {
    let (name, function) = (&item.name, item.function().expect("it is a function"));
    let since = item
        .namespace
        .section()
        .map_or("–".to_owned(), |_| item.availability.since.to_string());
    let mut offers: Vec<_> = function.offers.iter().collect();
    offers.sort_by_key(|offer| offer.first);
    let offers: Vec<_> = offers.into_iter().map(|it| offer(model, it)).collect();
    let offers = if offers.is_empty() {
        "none".to_owned()
    } else {
        offers.join("; ")
    };

    let zel = model.derived(Role::Register, name).map_or("", |_| ", zel");
    let zet = model.callback_slot(name).map_or("", |_| ", zet");
    let deprecated = docs::deprecation(item.availability, item.replacement.as_ref());
    let alias = function
        .alias_of
        .as_ref()
        .map(|of| format!("stands in for `{of}`"));
    let notes = [item.extension.as_deref().map(docs::code), deprecated, alias];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    format!("| `{name}` | {since} | {offers} | wrapper{zel}{zet} | {notes} |\n")
}

fn offer(model: &Model, offer: &Offer) -> String {
    let releases = model.driver_releases();
    let mut text = releases[offer.first].to_string();
    if offer.first == 0 {
        text += " or earlier";
    }
    if offer.last + 1 < releases.len() {
        text += &format!(" to {}", releases[offer.last]);
    }
    if offer.route == Route::Name {
        text + " by name"
    } else {
        text
    }
}
