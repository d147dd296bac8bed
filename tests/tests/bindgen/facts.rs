//! Spells what a [`Source`] declares in one notation, so that two sources compare as text.
//!
//! Aliases are expanded. Structs, handles, enums and flags keep their C names, so that one cannot
//! stand in for another of the same size.

use std::collections::BTreeMap;

use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Abi, Expr, FnArg, GenericArgument, Lit, PathArguments, ReturnType, Type};

use crate::source::{Declaration, Key, Shape, Source};

/// Each map is by C name.
#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) functions: BTreeMap<String, String>,
    pub(crate) types: BTreeMap<String, String>,
    /// By `struct.field`: its position and type.
    pub(crate) fields: BTreeMap<String, String>,
    /// The names of each function's parameters, in lower case and without underscores.
    pub(crate) parameters: BTreeMap<String, String>,
}

impl Facts {
    /// `system` is the calling convention that `extern "system"` means on the target.
    pub(crate) fn of(source: &Source, system: &str) -> Self {
        let mut facts = Self::default();
        let speller = |module| Speller {
            source,
            module,
            system,
        };
        for ((module, _), declaration) in &source.types {
            facts.add_type(speller(module), declaration);
        }
        for ((module, symbol), signature) in &source.functions {
            let inputs = signature.inputs.iter().map(|input| match input {
                FnArg::Typed(input) => input,
                FnArg::Receiver(_) => panic!("{symbol} takes `self`"),
            });
            let types = inputs.clone().map(|input| &*input.ty);
            let spelt = speller(module).function(&signature.abi, types, &signature.output);
            facts.functions.insert(symbol.clone(), spelt);
            let names = inputs.map(|input| input.pat.to_token_stream().to_string());
            let names = names.map(|name| name.replace("r#", "").replace('_', "").to_lowercase());
            let names = names.collect::<Vec<_>>().join(", ");
            facts.parameters.insert(symbol.clone(), names);
        }
        facts
    }

    fn add_type(&mut self, speller: Speller<'_>, declaration: &Declaration) {
        let name = c_name(declaration);
        let spelt = match &declaration.shape {
            // A callback's typedef is nullable in C. Ours leaves the `Option` to where it is used.
            Shape::Alias(target) => speller.ty(target).trim_start_matches('?').to_owned(),
            Shape::Handle => "handle".to_owned(),
            Shape::Enum => "enum".to_owned(),
            Shape::Flags => "flags".to_owned(),
            Shape::Record {
                is_union,
                is_repr_c,
                fields,
            } => {
                for (position, (field, ty)) in fields.iter().enumerate() {
                    let spelt = format!("{position}: {}", speller.ty(ty));
                    self.fields.insert(format!("{name}.{field}"), spelt);
                }
                let kind = if *is_union { "union" } else { "struct" };
                format!("{kind} of {}, repr(C): {is_repr_c}", fields.len())
            }
        };
        for other in declaration.c_names.iter().filter(|other| *other != name) {
            self.types.insert(other.clone(), name.to_owned());
        }
        let earlier = self.types.insert(name.to_owned(), spelt);
        assert_eq!(earlier, None, "{name} is declared twice");
    }
}

fn c_name(declaration: &Declaration) -> &str {
    let names = &declaration.c_names;
    let set = names.iter().find(|name| name.ends_with("_flags_t"));
    set.unwrap_or(&names[0])
}

#[derive(Clone, Copy)]
struct Speller<'a> {
    source: &'a Source,
    module: &'a str,
    system: &'a str,
}

impl Speller<'_> {
    fn ty(self, ty: &Type) -> String {
        match ty {
            Type::Ptr(pointer) => {
                let access = pointer.mutability.map_or("const", |_| "mut");
                format!("*{access} {}", self.ty(&pointer.elem))
            }
            Type::Array(array) => format!("[{}; {}]", self.ty(&array.elem), self.len(&array.len)),
            Type::BareFn(function) => {
                let inputs = function.inputs.iter().map(|input| &input.ty);
                self.function(&function.abi, inputs, &function.output)
            }
            Type::Path(ty) => self.path(&ty.path),
            _ => panic!("no C type is written `{}`", ty.to_token_stream()),
        }
    }

    fn path(self, path: &syn::Path) -> String {
        let last = path.segments.last().unwrap();
        if let PathArguments::AngleBracketed(generics) = &last.arguments {
            return match (last.ident.to_string().as_str(), &generics.args[0]) {
                ("Option", GenericArgument::Type(inner)) => format!("?{}", self.ty(inner)),
                ("FixedStr", len) => {
                    let len = syn::parse2(len.to_token_stream()).unwrap();
                    format!("[c_char; {}]", self.len(&len))
                }
                _ => panic!("no C type is written `{}`", path.to_token_stream()),
            };
        }
        let key = self.key(path);
        match self.source.types.get_key_value(&key) {
            None => key.1,
            Some(((module, _), declaration)) => match &declaration.shape {
                Shape::Alias(target) => Speller { module, ..self }.ty(target),
                _ => c_name(declaration).to_owned(),
            },
        }
    }

    fn function<'t>(
        self,
        abi: &Option<Abi>,
        inputs: impl Iterator<Item = &'t Type>,
        output: &ReturnType,
    ) -> String {
        let abi = abi.as_ref().and_then(|abi| abi.name.as_ref());
        let abi = abi.map_or("Rust".to_owned(), |name| name.value());
        let abi = if abi == "system" { self.system } else { &abi };
        let inputs: Vec<String> = inputs.map(|input| self.ty(input)).collect();
        let output = match output {
            ReturnType::Default => "void".to_owned(),
            ReturnType::Type(_, ty) => self.ty(ty),
        };
        format!("{abi} fn({}) -> {output}", inputs.join(", "))
    }

    fn len(self, len: &Expr) -> String {
        match len {
            Expr::Lit(syn::ExprLit {
                lit: Lit::Int(number),
                ..
            }) => number.base10_digits().to_owned(),
            Expr::Cast(cast) => self.len(&cast.expr),
            Expr::Block(block) => {
                self.len(&syn::parse2(block.block.stmts[0].to_token_stream()).unwrap())
            }
            Expr::Path(constant) => self.len(&self.source.constants[&self.key(&constant.path)]),
            _ => panic!("cannot evaluate `{}`", len.to_token_stream()),
        }
    }

    fn key(self, path: &syn::Path) -> Key {
        let segments = path.segments.iter().rev();
        let mut names = segments.map(|segment| segment.ident.unraw().to_string());
        let name = names.next().unwrap();
        (names.next().unwrap_or_else(|| self.module.into()), name)
    }
}
