//! Finding out whether a process uses the functions of a newer loader, whose calls pass the recorder by.
//!
//! Libraries that are loaded already show it in their bound imports. Every later use starts with the dynamic
//! linker looking the name up. So each such export becomes an indirect function, whose resolver reports
//! the use and gives the true address. The calls themselves are not touched.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use level_zero::__linker::{Image, is_unknown_function};
use zetrace_format::Unseen;

use crate::launch::{Launch, as_guest};

struct Export {
    name: String,
    address: usize,
    is_reported: AtomicBool,
}

type Resolver = extern "C" fn() -> usize;

/// A resolver gets no argument, so each export needs its own.
static EXPORTS: [OnceLock<Export>; 256] = [const { OnceLock::new() }; 256];

macro_rules! resolvers {
    ($($digit:literal)*) => { resolvers!(@ [$($digit)*] $($digit)*) };
    (@ $lows:tt $($high:literal)*) => { [$(resolvers!(# $high $lows)),*] };
    (# $high:literal [$($low:literal)*]) => { [$(resolve::<{ 16 * $high + $low }>),*] };
}
static RESOLVERS: [[Resolver; 16]; 16] = resolvers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

extern "C" fn resolve<const INDEX: usize>() -> usize {
    report_use(INDEX)
}

#[inline(never)]
fn report_use(index: usize) -> usize {
    let export = EXPORTS[index].wait();
    if !export.is_reported.swap(true, Relaxed) {
        as_guest(|| {
            let mut unseen = Unseen::default();
            unseen.used.push(export.name.clone());
            Launch::get().inspect(|launch| launch.report(unseen));
        });
    }
    export.address
}

/// The resolver that gives this address, unless all are taken.
fn resolver(name: &CStr, address: usize) -> Option<Resolver> {
    let name = name.to_string_lossy();
    let index = EXPORTS.iter().position(|place| {
        let export = place.get_or_init(|| Export {
            name: name.to_string(),
            address,
            is_reported: AtomicBool::new(false),
        });
        export.address == address && export.name == name
    })?;
    Some(RESOLVERS.as_flattened()[index])
}

/// Reports the unknown functions of a loader that has just been mapped, and watches them from now on.
pub(crate) fn watch(launch: &Launch, loader: usize) {
    let (mut unknown, mut used) = (BTreeSet::<CString>::new(), BTreeSet::new());
    Image::at(loader, |image| {
        for name in image.exports().filter(|name| is_unknown_function(name)) {
            unknown.insert(name.into());
            // SAFETY: the linker is still starting the loader or the program, so no one has its handle. A preloaded library stays.
            if !unsafe { image.resolve_through(name, |address| resolver(name, address)) } {
                // What cannot be watched may be used.
                used.insert(name.to_owned());
            }
        }
    });
    if unknown.is_empty() {
        return;
    }
    Image::each(|image| {
        let imports = image.bound_imports().filter(|&name| unknown.contains(name));
        used.extend(imports.map(CStr::to_owned));
    });
    let texts = |names: BTreeSet<CString>| {
        names
            .iter()
            .map(|it| it.to_string_lossy().into_owned())
            .collect()
    };
    let mut unseen = Unseen::default();
    (unseen.functions, unseen.used) = (texts(unknown), texts(used));
    launch.report(unseen);
}
