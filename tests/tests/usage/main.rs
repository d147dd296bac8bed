//! How the generated crates behave for someone who uses them.

mod availability;
mod descriptors;
mod getters;
mod hooks;
mod meanings;
mod types;

/// The rows of a table in `../shared/facts`.
fn facts(name: &str) -> Result<Vec<Vec<String>>, level_zero_tests::Missing> {
    let text = std::fs::read_to_string(level_zero_tests::shared::facts(name)?).unwrap();
    let cells = |line: &str| line.split('\t').map(str::to_owned).collect();
    Ok(text.lines().map(cells).collect())
}
