use level_zero::ze;

// With a named struct, the compiler would list the extension structs of this release of the spec.
fn chain<T>(stranger: &mut T) {
    ze::DeviceProperties::default().push_next(stranger);
}

fn main() {}
