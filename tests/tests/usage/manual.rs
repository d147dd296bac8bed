//! The manual's links lead somewhere, and its Rust examples are doctests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use level_zero_tests::{root, scratch};

/// Every Markdown file below `dir`, except in hidden folders and in Cargo's output.
fn pages(dir: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in dir.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let is_hidden = path.file_name().unwrap().as_encoded_bytes()[0] == b'.';
        if path.is_dir() && !is_hidden && !path.join("CACHEDIR.TAG").exists() {
            found.extend(pages(&path));
        } else if path.extension().is_some_and(|it| it == "md") {
            found.push(path);
        }
    }
    found
}

#[derive(Default)]
struct Page {
    /// The anchor of each heading, as GitHub makes it.
    anchors: BTreeSet<String>,
    /// The target of each link and image.
    links: Vec<String>,
    /// The language of each code block.
    languages: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (mut page, mut is_code) = (Self::default(), false);
        for line in fs::read_to_string(path).unwrap().lines() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                is_code = !is_code;
                page.languages.extend(is_code.then(|| language.to_owned()));
            } else if !is_code {
                page.add_line(line);
            }
        }
        page
    }

    fn add_line(&mut self, line: &str) {
        if line.starts_with('#') {
            let title = line.trim_start_matches('#').trim().to_lowercase();
            let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
            let anchor = title.replace(is_dropped, "").replace(' ', "-");
            let (mut unique, mut repeats) = (anchor.clone(), 0);
            while !self.anchors.insert(unique) {
                repeats += 1;
                unique = format!("{anchor}-{repeats}");
            }
        }
        let outside_code_spans: String = line.split('`').step_by(2).collect();
        for rest in outside_code_spans.split("](").skip(1) {
            self.links.push(rest.split(')').next().unwrap().to_owned());
        }
    }

    /// Rustdoc takes a block with no language for Rust.
    fn has_rust(&self) -> bool {
        let mut languages = self.languages.iter();
        languages.any(|it| it.is_empty() || it.starts_with("rust"))
    }
}

/// Each relative link below `dir` whose file or anchor does not exist, as `page: target`.
fn broken_links(dir: &Path) -> Vec<String> {
    let mut broken = Vec::new();
    for page in pages(dir) {
        for link in Page::read(&page).links {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = match file {
                "" => page.clone(),
                _ => page.with_file_name(file),
            };
            let has_anchor = || anchor.is_empty() || Page::read(&target).anchors.contains(anchor);
            if !(link.contains("://") || target.exists() && has_anchor()) {
                let page = page.strip_prefix(dir).unwrap().display();
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    broken
}

#[test]
fn every_link_leads_to_a_file_and_its_anchor() {
    assert!(pages(root()).len() > 30);
    assert_eq!(broken_links(root()), [""; 0]);
}

#[test]
fn a_missing_file_or_anchor_is_a_broken_link() {
    let dir = scratch();
    let text = "# The `a.b` call\n[1](#the-ab-call) [`2`](a.md#other) ![3](b.png) `[4](code)`\n```sh\n# other\n```\n";
    fs::write(dir.path().join("a.md"), text).unwrap();
    let broken = broken_links(dir.path());
    assert_eq!(broken, ["a.md: a.md#other", "a.md: b.png"]);
}

#[test]
fn the_index_names_every_page() {
    let docs = root().join("docs");
    let index = Page::read(&docs.join("README.md"));
    for page in pages(&docs) {
        let name = page.strip_prefix(&docs).unwrap().to_str().unwrap();
        let is_named = name == "README.md" || index.links.iter().any(|it| it == name);
        assert!(is_named, "docs/README.md has no link to {name}");
    }
}

#[test]
fn every_rust_example_is_a_doctest() {
    let doctests = fs::read_to_string(root().join("tests/src/manual.rs")).unwrap();
    for page in pages(root()) {
        let name = page.strip_prefix(root()).unwrap().display();
        let is_included = doctests.contains(&format!("include_str!(\"../../{name}\")"));
        assert!(
            is_included || !Page::read(&page).has_rust(),
            "{name} has a Rust example, so add the page to tests/src/manual.rs"
        );
    }
}
