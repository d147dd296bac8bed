//! A program that prints the ABI of `level-zero-sys`. The model gives names, and rustc every number.

use std::collections::BTreeSet;
use std::fmt::Write;

use level_zero_spec::{Constant, Item, Kind, Origin, Role};

use crate::context::Context;
use crate::names;

const PRELUDE: &str = r#"
use std::mem::offset_of;
use level_zero_sys::*;

trait Arity { const COUNT: usize; }

fn size<S, F>(_: fn(*const S) -> *const F) -> usize { size_of::<F>() }
fn structure<T>(name: &str) { println!("struct\t{name}\t{}\t{}", size_of::<T>(), align_of::<T>()); }
fn field(owner: &str, name: &str, offset: usize, size: usize) { println!("field\t{owner}\t{name}\t{offset}\t{size}"); }
fn enumerator(owner: &str, name: &str, value: u32) { println!("enum\t{owner}\t{name}\t{value}"); }
fn constant(name: &str, value: &dyn std::fmt::Display) { println!("const\t{name}\t{value}"); }
fn function(name: &str, count: usize) { println!("fn\t{name}\t{count}"); }

macro_rules! field {
    ($owner:literal, $name:literal, $ty:ty, $member:ident) => {
        field($owner, $name, offset_of!($ty, $member), size(|it: *const $ty| unsafe { &raw const (*it).$member }))
    };
}
"#;

pub(crate) fn program(cx: &Context<'_>) -> String {
    let mut program = PRELUDE.to_owned();
    let counts: BTreeSet<_> = cx
        .model
        .items()
        .iter()
        .filter_map(Item::function)
        .map(|it| it.signature.params.len())
        .collect();
    for count in counts {
        let types: String = (0..count).map(|index| format!("T{index}, ")).collect();
        let _ = writeln!(
            program,
            "impl<{types}R> Arity for unsafe extern \"C\" fn({types}) -> R {{ const COUNT: usize = {count}; }}"
        );
    }
    // `ze_handle_t` is a convention between loader and driver, and no part of the API's headers.
    let is_api = |item: &&Item| {
        item.in_headers()
            && !matches!(
                item.origin,
                Origin::Derived {
                    role: Role::HandleHeader,
                    ..
                }
            )
    };
    let mut calls = String::new();
    for (index, item) in cx.model.items().iter().filter(is_api).enumerate() {
        let rows = rows(cx, item).join("\n    ");
        if !rows.is_empty() {
            let _ = writeln!(program, "fn item{index}() {{\n    {rows}\n}}");
            let _ = writeln!(calls, "    item{index}();");
        }
    }
    format!("{program}fn main() {{\n{calls}}}\n")
}

fn rows(cx: &Context<'_>, item: &Item) -> Vec<String> {
    let (name, path) = (&item.name, cx.path_text(item));
    match &item.kind {
        Kind::Constant(Constant::Text(_)) => {
            vec![format!("constant({name:?}, &{path}.to_string_lossy());")]
        }
        Kind::Constant(_) => vec![format!("constant({name:?}, &{path});")],
        Kind::Enum(it) => {
            let owner = if it.flags {
                name.replace("_flags_t", "_flag_t")
            } else {
                name.clone()
            };
            let named = names::of_enumerators(item, &it.enumerators)
                .into_iter()
                .zip(&it.enumerators);
            named
                .map(|(rust, it)| {
                    format!("enumerator({owner:?}, {:?}, {path}::{rust}.0);", it.name)
                })
                .collect()
        }
        Kind::Struct(it) => {
            let named = names::of_fields(&it.members).into_iter().zip(&it.members);
            let fields =
                named.map(|(rust, it)| format!("field!({name:?}, {:?}, {path}, {rust});", it.name));
            [format!("structure::<{path}>({name:?});")]
                .into_iter()
                .chain(fields)
                .collect()
        }
        Kind::Function(_) => {
            let pointer = cx.path_text(cx.derived(Role::Pointer, item));
            vec![format!("function({name:?}, <{pointer} as Arity>::COUNT);")]
        }
        _ => Vec::new(),
    }
}
