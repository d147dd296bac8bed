//! Naming the functions of a newer loader, whose calls pass the recorder by.

use std::collections::BTreeSet;

use level_zero::__linker::Image;
use level_zero::LevelZero;
use zetrace_format::{Config, Error, Unseen};

/// Stores the loader's unknown functions, and which of them the process imports.
pub(crate) fn record(lz: &LevelZero, config: &Config) -> Result<(), Error> {
    let mut unseen = Unseen::default();
    unseen.functions = lz.unknown_functions();
    if unseen.functions.is_empty() {
        return Ok(());
    }
    let mut used = BTreeSet::new();
    Image::each(|image| {
        let imports = image.imports().filter_map(|name| name.to_str().ok());
        let unknown = imports.filter(|name| unseen.functions.iter().any(|it| it == name));
        used.extend(unknown.map(str::to_owned));
    });
    unseen.used = used.into_iter().collect();
    unseen.store(&config.dir)
}
