//! What gcc measured in Intel's headers, for the releases in `tests/data/abi.txt`.

use std::collections::BTreeSet;

/// The rows of a release such as `1.16.24`, as `cargo xtask abi` prints them.
#[track_caller]
pub fn table(release: &str) -> BTreeSet<&'static str> {
    let sections = include_str!("../data/abi.txt").split("\n=").skip(1);
    let mut rows = BTreeSet::new();
    for section in sections {
        let mut lines = section.lines();
        let name = lines.next();
        for line in lines {
            let changed = match line.split_at_checked(1) {
                Some(("+", row)) => rows.insert(row),
                Some(("-", row)) => rows.remove(row),
                _ => false,
            };
            assert!(changed, "tests/data/abi.txt: `{line}` changes no row");
        }
        if name == Some(release) {
            return rows;
        }
    }
    panic!("tests/data/abi.txt has no release {release}");
}
