//! The files of `level-zero-sys`.

mod structs;

use std::ffi::CString;

use level_zero_spec::{Constant, Enum, Item, Kind, Namespace, Signature, Type};
use proc_macro2::{Literal, TokenStream};
use quote::quote;

use crate::context::{Context, Group, ident, unhandled};
use crate::render::{self, Text};
use crate::{docs, names};

pub(crate) fn file(cx: &Context<'_>, group: &Group<'_>) -> (String, String) {
    let mut text = Text::new("#[allow(unused_imports)]\nuse crate::prelude::*;");
    let mut declarations = Vec::new();
    for &item in &group.items {
        match &item.kind {
            Kind::Constant(it) => text.item(constant(cx, item, it)),
            Kind::Preset(it) => text.item(structs::preset(cx, item, it)),
            Kind::Handle => text.invocation("handle", handle(cx, item)),
            Kind::Alias { of, .. } => text.item(alias(cx, item, of)),
            Kind::Enum(it) => text.invocation(
                if it.flags { "flags" } else { "open_enum" },
                enumeration(cx, item, it),
            ),
            Kind::Struct(it) => structs::emit(cx, item, it, &mut text),
            Kind::Callback(it) => text.item(callback(cx, item, it)),
            // No library exports these.
            Kind::Function(_) if item.namespace == Namespace::Zex => {}
            Kind::Function(it) => declarations.push(declaration(cx, item, &it.signature)),
            other => unhandled(other),
        }
    }
    if !declarations.is_empty() {
        // The params struct of a function with no parameters is empty, which the lint for FFI types reports.
        text.item(quote! {
            #[cfg(feature = "link")]
            #[allow(improper_ctypes)]
            unsafe extern "C" { #(#declarations)* }
        });
    }
    (
        format!("sys/src/{}/{}.rs", group.namespace.prefix(), group.module),
        text.finish(),
    )
}

pub(crate) fn indexes(groups: &[Group<'_>]) -> impl Iterator<Item = (String, String)> {
    Namespace::ALL.iter().map(|&namespace| {
        let head = format!(
            "//! {}\n\n#![allow(unused_imports, clippy::module_inception)]",
            docs::of_namespace(namespace)
        );
        let own = groups
            .iter()
            .filter(move |group| group.namespace == namespace);
        let text = render::index(&head, "pub", own.map(|group| group.module.as_str()));
        (format!("sys/src/{}/mod.rs", namespace.prefix()), text)
    })
}

fn named(cx: &Context<'_>, item: &Item) -> (proc_macro2::Ident, TokenStream) {
    (
        ident(cx.name(item)),
        docs::of_item(cx.model, item, cx.name(item)),
    )
}

/// Small values read best in decimal, and codes and bits in hexadecimal.
fn number(value: u64, hexadecimal: bool) -> Literal {
    let text = if hexadecimal || value > 4096 {
        format!("{value:#x}")
    } else {
        value.to_string()
    };
    text.parse().expect("a number is a literal")
}

fn constant(cx: &Context<'_>, item: &Item, constant: &Constant) -> TokenStream {
    let (name, docs) = named(cx, item);
    let (ty, value) = match constant {
        Constant::Size(value) => (quote!(usize), Literal::u32_unsuffixed(*value)),
        Constant::U32(value) => (quote!(u32), number((*value).into(), true)),
        Constant::U64(value) => (quote!(u64), number(*value, true)),
        Constant::Text(text) => (
            quote!(&CStr),
            Literal::c_string(&CString::new(text.as_str()).expect("the model has checked it")),
        ),
        other => unhandled(other),
    };
    quote! {
        #docs
        pub const #name: #ty = #value;
    }
}

fn handle(cx: &Context<'_>, item: &Item) -> TokenStream {
    let (name, docs) = named(cx, item);
    quote! {
        #docs
        pub struct #name;
    }
}

fn alias(cx: &Context<'_>, item: &Item, of: &Type) -> TokenStream {
    let (name, docs) = named(cx, item);
    // Whoever uses an alias of a callback adds the `Option`.
    let of = match cx.model.get(&of.base).filter(|_| of.pointers.is_empty()) {
        Some(target) => cx.path(target),
        None if of.is("void") => quote!(c_void),
        None => cx.ty(of),
    };
    quote! {
        #docs
        pub type #name = #of;
    }
}

fn enumeration(cx: &Context<'_>, item: &Item, it: &Enum) -> TokenStream {
    let (name, docs) = named(cx, item);
    let names = names::of_enumerators(item, &it.enumerators);
    let enumerators = names.iter().zip(&it.enumerators).map(|(name, enumerator)| {
        let (name, docs) = (ident(name), docs::of_enumerator(item, enumerator));
        let value = number(enumerator.value.into(), it.flags);
        quote!(#docs #name = #value)
    });
    let must_use = (item.name == "ze_result_t").then(|| quote!(#[must_use]));
    quote! {
        #docs
        #must_use
        pub enum #name { #(#enumerators,)* }
    }
}

/// `(name: Type, …) -> Type`.
fn signature(cx: &Context<'_>, signature: &Signature) -> TokenStream {
    let (parameters, returns) = (cx.parameters(&signature.params), cx.ty(&signature.returns));
    let returns = (!signature.returns.is("void")).then(|| quote!(-> #returns));
    quote!((#(#parameters),*) #returns)
}

fn callback(cx: &Context<'_>, item: &Item, it: &Signature) -> TokenStream {
    let ((name, docs), signature) = (named(cx, item), signature(cx, it));
    let abi = if it.stdcall { "system" } else { "C" };
    quote! {
        #docs
        pub type #name = unsafe extern #abi fn #signature;
    }
}

fn declaration(cx: &Context<'_>, item: &Item, it: &Signature) -> TokenStream {
    let ((name, docs), signature, symbol) = (named(cx, item), signature(cx, it), &item.name);
    quote! {
        #docs
        #[link_name = #symbol]
        pub fn #name #signature;
    }
}
