//! The commands that read a recording, on ones whose every number is known.

mod analyze;
mod bad_input;
mod damaged;
mod diff;
mod format_1;
mod leaks;
mod live;
mod log;
mod made;
mod manual;
mod parts;
mod report;
