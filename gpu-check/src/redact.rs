//! Removing paths, the host's name and the user's name from text.
//!
//! The checks themselves print none of these, but the error messages of a loader or a driver may.

use std::{env, fs};

pub(crate) struct Redactor {
    /// The paths in the environment, longest first. They are known in full, so they may have spaces.
    paths: Vec<String>,
    /// The names of the host and the user.
    names: Vec<String>,
}

impl Redactor {
    pub(crate) fn of_this_process() -> Self {
        let own = [env::current_dir(), env::current_exe()];
        let own = own.into_iter().flatten().map(Into::into);
        let values = env::vars_os().map(|(_, value)| value).chain(own);
        let values: Vec<_> = values.map(|it| it.to_string_lossy().into_owned()).collect();

        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let short_host = host.split('.').next().unwrap_or_default().to_owned();
        let users = ["USER", "LOGNAME"].into_iter().flat_map(env::var);
        Self::new(&values, [host, short_host].into_iter().chain(users))
    }

    fn new(values: &[String], names: impl Iterator<Item = String>) -> Self {
        let parts = values.iter().flat_map(|it| it.split([':', ',']));
        let paths = parts.filter(|it| it.contains('/') && it.contains(' '));
        let mut paths: Vec<String> = paths.map(Into::into).collect();
        paths.sort_by_key(|it| std::cmp::Reverse(it.len()));
        // Advice says "as root", and that name tells nothing.
        let names = names.map(|it| it.trim().to_owned());
        let names = names.filter(|it| !it.is_empty() && it != "root").collect();
        Self { paths, names }
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        let mut text = text.replace(|c: char| c.is_control() && c != '\n', " ");
        for path in &self.paths {
            text = text.replace(path, "/");
        }
        let mut redacted = String::new();
        for piece in text.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end().trim_end_matches([':', ',', ';']);
            redacted += &self.apply_to_word(word);
            redacted += &piece[word.len()..];
        }
        redacted
    }

    fn apply_to_word(&self, word: &str) -> String {
        let is_device_file = word.starts_with("/dev/dri") || word.starts_with("/dev/accel");
        if word.contains('/') && !is_device_file {
            return "<path>".to_owned();
        }
        let is_whole_name = |name: &String| {
            word.match_indices(name.as_str()).any(|(start, _)| {
                !word[..start].ends_with(char::is_alphanumeric)
                    && !word[start + name.len()..].starts_with(char::is_alphanumeric)
            })
        };
        match self.names.iter().any(is_whole_name) {
            true => "<name>".to_owned(),
            false => word.to_owned(),
        }
    }
}
