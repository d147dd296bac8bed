//! Reads the declarations of Rust source: bindgen's output, or the generated crate.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ForeignItem, Ident, Item, Signature, Type, UseTree};

/// A module (empty in bindgen's output) and a Rust name.
pub(crate) type Key = (String, String);

pub(crate) enum Shape {
    Alias(Type),
    Record {
        is_union: bool,
        is_repr_c: bool,
        fields: Vec<(String, Type)>,
    },
    Handle,
    Enum,
    Flags,
}

pub(crate) struct Declaration {
    /// A flags type stands for two C types. Any other has one name.
    pub(crate) c_names: Vec<String>,
    pub(crate) shape: Shape,
}

#[derive(Default)]
pub(crate) struct Source {
    pub(crate) types: BTreeMap<Key, Declaration>,
    pub(crate) constants: BTreeMap<Key, Expr>,
    /// By module and symbol.
    pub(crate) functions: BTreeMap<Key, Signature>,
}

impl Source {
    /// Reads the `src` folder of `level-zero-sys`.
    pub(crate) fn generated(src: &Path) -> Self {
        let mut source = Self::default();
        for module in ["ze", "zes", "zet", "zer", "zel", "zex"] {
            let dir = src.join(module);
            for file in level_zero_tests::files(&dir) {
                source.add_file(module, &fs::read_to_string(dir.join(file)).unwrap());
            }
        }
        source
    }

    /// Reads bindgen's output, and restores the distinctions that C makes only by convention.
    pub(crate) fn bindgen(text: &str) -> Self {
        let mut source = Self::default();
        source.add_file("", text);
        source.name_by_typedef();
        source
    }

    fn add_file(&mut self, module: &str, text: &str) {
        for item in syn::parse_file(text).unwrap().items {
            self.add_item(module, item);
        }
    }

    fn add_item(&mut self, module: &str, item: Item) {
        let record = |is_union, attrs: &[Attribute], fields: Vec<syn::Field>| Shape::Record {
            is_union,
            is_repr_c: attrs.iter().any(is_repr_c),
            fields: fields.into_iter().filter_map(named_field).collect(),
        };
        let (name, attrs, shape) = match item {
            Item::Type(item) => (item.ident, item.attrs, Shape::Alias(*item.ty)),
            Item::Struct(item) => {
                let shape = record(false, &item.attrs, item.fields.into_iter().collect());
                (item.ident, item.attrs, shape)
            }
            Item::Union(item) => {
                let shape = record(true, &item.attrs, item.fields.named.into_iter().collect());
                (item.ident, item.attrs, shape)
            }
            Item::Macro(item) => {
                let invoked = &item.mac.path.segments.last().unwrap().ident;
                let shape = match invoked.to_string().as_str() {
                    "handle" => Shape::Handle,
                    "open_enum" => Shape::Enum,
                    "flags" => Shape::Flags,
                    _ => return,
                };
                match item.mac.parse_body().unwrap() {
                    Item::Struct(item) => (item.ident, item.attrs, shape),
                    Item::Enum(item) => (item.ident, item.attrs, shape),
                    _ => panic!("{invoked}! holds neither a struct nor an enum"),
                }
            }
            // Bindgen writes the typedef of an enum as `pub use self::_tag as name;`.
            Item::Use(item) if module.is_empty() => {
                let UseTree::Path(path) = item.tree else {
                    return;
                };
                let UseTree::Rename(tree) = *path.tree else {
                    return;
                };
                (tree.rename, item.attrs, Shape::Enum)
            }
            Item::Const(item) => {
                let key = (module.into(), item.ident.to_string());
                self.constants.insert(key, *item.expr);
                return;
            }
            Item::ForeignMod(block) => return self.add_functions(module, block),
            _ => return,
        };
        let c_names = c_names(&attrs, &name);
        let key = (module.into(), name.to_string());
        self.types.insert(key, Declaration { c_names, shape });
    }

    fn add_functions(&mut self, module: &str, block: syn::ItemForeignMod) {
        for item in block.items {
            if let ForeignItem::Fn(mut item) = item {
                let mut attrs = item.attrs.iter();
                let link_name = attrs.find(|attr| attr.path().is_ident("link_name"));
                let symbol = link_name.and_then(|attr| strings(attr.meta.to_token_stream()).pop());
                let symbol = symbol.unwrap_or_else(|| item.sig.ident.to_string());
                item.sig.abi = Some(block.abi.clone());
                self.functions.insert((module.into(), symbol), item.sig);
            }
        }
    }

    /// Moves each struct from its tag to its typedef, and recognises handles and flags.
    fn name_by_typedef(&mut self) {
        let key = |name: &str| (String::new(), name.to_owned());
        let names: Vec<String> = self.types.keys().map(|key| key.1.clone()).collect();
        let (mut tags, mut shapes) = (Vec::new(), Vec::new());
        for name in &names {
            let Shape::Alias(target) = &self.types[&key(name)].shape else {
                continue;
            };
            let text = target.to_token_stream().to_string();
            let shape_of = |name: &str| self.types.get(&key(name)).map(|found| &found.shape);
            let bits = name.strip_suffix("s_t").map(|stem| format!("{stem}_t"));
            let bits = bits.filter(|bits| matches!(shape_of(bits), Some(Shape::Enum)));
            if text == format!("* mut _{name}") {
                shapes.push((name, Shape::Handle, None));
            } else if name.ends_with("_flags_t") && text == "u32" && bits.is_some() {
                shapes.push((name, Shape::Flags, bits));
            } else if let Some(Shape::Record { .. }) = shape_of(&text) {
                tags.push((name, text));
            }
        }
        let alias = |name: &str| Shape::Alias(syn::parse_str(name).unwrap());
        for (name, shape, bits) in shapes {
            self.types.get_mut(&key(name)).unwrap().shape = shape;
            if let Some(bits) = bits {
                self.types.get_mut(&key(&bits)).unwrap().shape = alias(name);
            }
        }
        for (name, tag) in tags {
            let tag = &mut self.types.get_mut(&key(&tag)).unwrap().shape;
            let record = std::mem::replace(tag, alias(name));
            self.types.get_mut(&key(name)).unwrap().shape = record;
        }
    }
}

fn named_field(field: syn::Field) -> Option<(String, Type)> {
    let name = c_names(&field.attrs, field.ident.as_ref()?).remove(0);
    // Bindgen adds an underscore to a keyword, and on Windows a placeholder to an empty struct.
    (name != "_address").then(|| (name.trim_end_matches('_').to_owned(), field.ty))
}

fn is_repr_c(attr: &Attribute) -> bool {
    attr.meta.to_token_stream().to_string() == "repr (C)"
}

fn c_names(attrs: &[Attribute], name: &Ident) -> Vec<String> {
    let docs = attrs.iter().filter(|attr| attr.path().is_ident("doc"));
    let lists = docs.filter_map(|attr| attr.meta.require_list().ok());
    let mut names: Vec<_> = lists.flat_map(|doc| strings(doc.tokens.clone())).collect();
    if names.is_empty() {
        names.push(name.unraw().to_string());
    }
    names
}

fn strings(tokens: TokenStream) -> Vec<String> {
    let of_token = |token| match token {
        TokenTree::Group(group) => strings(group.stream()),
        TokenTree::Literal(text) => vec![text.to_string().trim_matches('"').to_owned()],
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(of_token).collect()
}
