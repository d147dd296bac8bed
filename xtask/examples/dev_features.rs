//! Does nothing. The test harness selects it to make Cargo enable the features of dev-dependencies.

fn main() {}
