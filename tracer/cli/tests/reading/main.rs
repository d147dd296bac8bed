//! `report`, `log` and `leaks`, on recordings whose every number is known.

mod bad_input;
mod leaks;
mod live;
mod log;
mod made;
mod report;
