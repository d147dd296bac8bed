//! The commands that read a recording, on ones whose every number is known.

mod bad_input;
mod damaged;
mod leaks;
mod live;
mod log;
mod made;
mod report;
