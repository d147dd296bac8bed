//! What a loader has beyond the spec release that this crate was generated from.

use std::ffi::CStr;

use level_zero_api::{ApiId, Table};

use crate::os::image::Image;

/// Whether it is a loader, or a library that stands in front of one under its name.
pub fn is_loader(image: Image<'_>) -> bool {
    let name = image.name();
    let is_named = || name.starts_with(b"libze_loader") && exports(image, ApiId::zeInit.c_name());
    name.starts_with(b"libze_") && (is_named() || is_intels_loader(image))
}

/// No driver or layer has this export.
fn is_intels_loader(image: Image<'_>) -> bool {
    exports(image, c"zeLoaderInit")
}

fn exports(image: Image<'_>, name: &CStr) -> bool {
    image.exports().any(|export| export == name)
}

/// Visits the loader that holds this address, and any library that stands in front of it under its name.
pub(crate) fn each_part(loader: usize, mut visit: impl FnMut(Image<'_>)) {
    Image::each(|image| {
        let is_front = image.name().starts_with(b"libze_loader") && !is_intels_loader(image);
        if is_front || image.contains(loader) {
            visit(image);
        }
    });
}

/// Whether a name starts as those of the API do: `ze`, at most one more letter, and a capital.
///
/// `zel` and `zeLoader` are the loader's own, and reach no driver.
fn is_of_the_api(name: &str) -> bool {
    let prefix = name.find(|it: char| it.is_ascii_uppercase());
    matches!(prefix, Some(2 | 3))
        && name.starts_with("ze")
        && !name.starts_with("zel")
        && !name.starts_with("zeLoader")
}

fn is_getter(name: &str) -> bool {
    name.ends_with("ProcAddrTable")
}

/// Whether a loader's export is a function of the API that has no slot in our tables.
pub fn is_unknown_function(name: &CStr) -> bool {
    name.to_str().is_ok_and(|name| {
        let slot = || ApiId::from_name(name)?.slot();
        is_of_the_api(name) && !is_getter(name) && slot().is_none()
    })
}

/// Whether a loader's export is the getter of a table that we lack.
pub(crate) fn is_unknown_getter(name: &CStr) -> bool {
    let is_table = |name| is_of_the_api(name) && is_getter(name);
    name.to_str().is_ok_and(is_table) && Table::all().all(|table| table.getter() != name)
}

/// Whether a loader's export registers a `zelTracer` callback for a function that we lack.
pub(crate) fn is_unknown_register(name: &CStr) -> bool {
    let text = name.to_bytes();
    text.starts_with(b"zelTracer")
        && text.ends_with(b"RegisterCallback")
        && ApiId::ALL.iter().all(|id| id.zel_register() != Some(name))
}

/// The unknown functions of the loader that holds this address, sorted.
pub(crate) fn unknown_functions(loader: usize) -> Vec<String> {
    let mut names = Vec::new();
    each_part(loader, |image| {
        let unknown = image.exports().filter(|name| is_unknown_function(name));
        names.extend(unknown.map(|name| name.to_string_lossy().into_owned()));
    });
    names.sort();
    names.dedup();
    names
}
