//! The parts of the generated crates that are the same for every release.

use level_zero_spec::Model;

macro_rules! templates {
    ($($path:literal)*) => {
        [$(($path, include_str!(concat!("../templates/", $path)))),*]
    };
}

pub(crate) fn files(model: &Model) -> impl Iterator<Item = (String, String)> {
    // A manifest is called `.in`, or Cargo would leave its folder out of this crate's package.
    let templates = templates![
        "api/Cargo.toml.in"
        "api/README.md"
        "api/src/availability.rs"
        "api/src/call.rs"
        "api/src/describe/field.rs"
        "api/src/describe/mod.rs"
        "api/src/describe/rows.rs"
        "api/src/drivers.rs"
        "api/src/function.rs"
        "api/src/getters.rs"
        "api/src/id.rs"
        "api/src/lib.rs"
        "api/src/macros.rs"
        "api/src/meaning.rs"
        "api/src/methods.rs"
        "api/src/tables/mod.rs"
        "api/tests/wrappers/main.rs"
        "sys/Cargo.toml.in"
        "sys/README.md"
        "sys/src/chain.rs"
        "sys/src/fixed_str.rs"
        "sys/src/handle.rs"
        "sys/src/lib.rs"
        "sys/src/macros.rs"
        "sys/src/named.rs"
        "sys/src/result.rs"
    ];
    let in_both = [
        // The generator has formatted everything, with a formatter that needs no toolchain.
        ("rustfmt.toml", "disable_all_formatting = true"),
        ("LICENSE-APACHE", include_str!("../LICENSE-APACHE")),
        ("LICENSE-MIT", include_str!("../LICENSE-MIT")),
        ("NOTICE", include_str!("../NOTICE")),
    ];
    let in_both = ["api", "sys"]
        .into_iter()
        .flat_map(move |dir| in_both.map(|(name, text)| (format!("{dir}/{name}"), text)));
    templates
        .into_iter()
        .map(|(path, text)| (path.to_owned(), text))
        .chain(in_both)
        .map(|(path, text)| {
            let text = text
                .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
                .replace("@RELEASE@", &model.release())
                .replace("@API_VERSION@", &model.api_version().to_string());
            (path.trim_end_matches(".in").to_owned(), text)
        })
}
