//! `cargo xtask test`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use level_zero_tests::SKIP_LOG;
use xshell::cmd;

/// Run every test that this machine can run, and sum up what the others need
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Passed on to `cargo test`, such as part of a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let (sh, args) = (crate::shell()?, self.args);
        let log = tempfile::NamedTempFile::new()?;
        let result = cmd!(sh, "cargo test --workspace --no-fail-fast {args...}")
            .env(SKIP_LOG, log.path())
            .run();
        eprint!("{}", summary(&sh.read_file(log.path())?));
        result.context("the tests failed")
    }
}

/// A line for each need in the log, with the most skipped tests first. All parts of the stack share a line.
fn summary(log: &str) -> String {
    let (mut tests, mut parts) = (BTreeMap::new(), BTreeSet::new());
    for (test, need) in log.lines().filter_map(|line| line.split_once('\t')) {
        let part = need.strip_prefix("`cargo xtask stack ");
        let part = part.and_then(|rest| rest.strip_suffix('`'));
        parts.extend(part);
        // A test that skips several cases counts once. `None` stands for the stack.
        tests.entry(test).or_insert(part.is_none().then_some(need));
    }
    let mut counts = BTreeMap::<_, usize>::new();
    for need in tests.values() {
        *counts.entry(need).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));

    let stack = format!(
        "Intel's software or the spec, from `cargo xtask stack` (parts: {})",
        Vec::from_iter(parts).join(", ")
    );
    let mut text = format!("Tests skipped: {}\n", tests.len());
    for (need, count) in counts {
        text += &format!("{count:>6} need {}\n", need.unwrap_or(&stack));
    }
    if !tests.is_empty() {
        text += "`cargo test --workspace` names each skipped test.\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::summary;

    #[test]
    fn skips_are_summed_by_need() {
        let log = "a\t`cc` on PATH\nb\t`cargo xtask stack spec`\nb\t`cargo xtask stack spec`\nc\t`cargo xtask stack intel`\n";
        let expected = "Tests skipped: 3
     2 need Intel's software or the spec, from `cargo xtask stack` (parts: intel, spec)
     1 need `cc` on PATH
`cargo test --workspace` names each skipped test.
";
        assert_eq!(summary(log), expected);
        assert_eq!(summary(""), "Tests skipped: 0\n");
    }
}
