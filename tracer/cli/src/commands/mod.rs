//! One module for each command: its arguments, and what it prints.

pub(crate) mod analyze;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod exec;
pub(crate) mod export;
pub(crate) mod leaks;
pub(crate) mod log;
pub(crate) mod manual;
pub(crate) mod memory;
pub(crate) mod needs;
pub(crate) mod pause;
pub(crate) mod report;
pub(crate) mod run;
