//! How the generated crates behave for someone who uses them.

mod availability;
mod descriptors;
mod getters;
mod hooks;
mod imports;
mod meanings;
mod types;
