//! Each function's type, wrapper and method, and the test that calls them all.

use level_zero_spec::{Item, Kind, Primitive, Role, Signature};
use proc_macro2::TokenStream;
use quote::quote;

use crate::context::{Context, Group, ident};
use crate::docs;
use crate::render::Text;

fn signatures<'a>(items: &[&'a Item]) -> impl Iterator<Item = (&'a Item, &'a Signature)> {
    let functions = items.iter().filter(|item| item.is_driver_function());
    functions.filter_map(|&item| Some((item, &item.function()?.signature)))
}

pub(super) fn file(cx: &Context<'_>, group: &Group<'_>) -> String {
    let mut text = Text::new("use crate::prelude::*;");
    for (item, signature) in signatures(&group.items) {
        text.invocation("function", function(cx, item, signature));
    }
    text.finish()
}

fn function(cx: &Context<'_>, item: &Item, signature: &Signature) -> TokenStream {
    let (docs, id) = (
        docs::of_item(cx.model, item, cx.method(item)),
        ident(&item.name),
    );
    let (name, method) = (ident(cx.marker(item)), ident(cx.method(item)));
    let [pfn, params] = [Role::Pointer, Role::Params].map(|role| cx.path(cx.derived(role, item)));
    let (parameters, output) = (cx.parameters(&signature.params), cx.ty(&signature.returns));
    let returns = failure(cx, signature).map(|failure| quote!(const RETURNS: Returns = #failure;));
    quote! {
        #docs
        impl Function for #name {
            const ID: ApiId = ApiId::#id;
            #returns
            type Pfn = #pfn;
            type Params = #params;
            fn #method(#(#parameters),*) -> #output;
        }
    }
}

/// How a function tells of failure, unless it does so with a result code.
fn failure(cx: &Context<'_>, signature: &Signature) -> Option<TokenStream> {
    if signature.returns.is("ze_result_t") {
        return None;
    }
    let returns = cx.model.resolve(&signature.returns);
    let is_pointer = matches!(
        cx.by_value(&returns).map(|it| &it.kind),
        Some(Kind::Handle | Kind::Callback(_))
    );
    Some(match returns.primitive() {
        _ if is_pointer || !returns.pointers.is_empty() => quote!(Sentinel(0)),
        _ if returns.is("ze_result_t") => quote!(Code),
        Some(Primitive::Unsigned(32)) => quote!(Sentinel(0xffff_ffff)),
        Some(Primitive::Unsigned(64)) => quote!(Sentinel(u64::MAX)),
        _ => quote!(Nothing),
    })
}

pub(super) fn cases(cx: &Context<'_>, functions: &[&Item]) -> String {
    let mut text =
        Text::new("#![allow(unused_imports)]\n\nuse std::ffi::{c_char, c_int, c_uint, c_void};\n");
    text.line("use level_zero_api::{ze, zel, zer, zes, zet, zex};\n\nuse super::*;\n");
    let tidy = |tokens: &TokenStream| {
        tokens
            .to_string()
            .replace(" :: ", "::")
            .replace(" : ", ": ")
            .replace("* ", "*")
    };
    for (item, signature) in signatures(functions) {
        let parameters: Vec<_> = cx.parameters(&signature.params).iter().map(tidy).collect();
        text.line(format!(
            "check!({} {}::{}, ({}) -> {});",
            item.name,
            item.namespace.prefix(),
            cx.marker(item),
            parameters.join(", "),
            tidy(&cx.ty(&signature.returns)),
        ));
    }
    text.finish()
}
