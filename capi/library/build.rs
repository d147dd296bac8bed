//! Names the shared library, and keeps it loaded: the loader and the program get pointers into it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,liblevel_zero_rs.so.1,-z,nodelete");
}
