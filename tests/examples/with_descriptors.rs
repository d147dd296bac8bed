//! Prints all that the descriptors know, so that the linker can drop none of it.

use level_zero_api::ApiId;
use level_zero_api::describe::{Fields, Type};

fn main() {
    for id in ApiId::ALL {
        println!("function {id} {:?}", id.returns());
        print(id.params());
    }
    for ty in Type::all() {
        let facts = (ty.kind(), ty.size(), ty.availability());
        println!("type {} {facts:?}", ty.name());
        print(ty.fields());
        for it in ty.enumerators() {
            let facts = (it.short_name(), it.value(), it.availability());
            println!("enumerator {} {facts:?}", it.name());
        }
        for stype in ty.stypes() {
            let family = ty.fields().next().map(|field| field.ty());
            println!(
                "stype {stype} {:?}",
                family.and_then(|it| it.structure(stype))
            );
        }
    }
}

fn print(fields: Fields) {
    for it in fields {
        let flags = [it.is_optional(), it.creates(), it.releases()];
        let facts = (it.offset(), it.direction(), flags, it.availability());
        println!("field {it:?} {facts:?}");
    }
}
