//! The generated crates and the manual, as a user meets them.

mod availability;
mod descriptors;
mod getters;
mod hooks;
mod imports;
mod manual;
mod meanings;
mod readme;
mod skips;
mod types;
