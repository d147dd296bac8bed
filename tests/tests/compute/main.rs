//! `level-zero-compute` on the software driver, on Intel's drivers, and under Valgrind.

mod errors;
mod examples;
mod memory;
mod objects;
mod random;
mod real_drivers;
mod rig;
mod streams;
mod zebin;
