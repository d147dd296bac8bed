//! The Rust type of each class, and of each value that a method takes or gives.

use std::collections::HashMap;

use level_zero_spec::{Class, Element, Field, Item};
use proc_macro2::TokenStream;
use quote::quote;

use crate::context::{Context, ident};
use crate::names::{self, Scope};

pub(super) const MODULES: [&str; 3] = ["objects", "sysman", "tools"];
/// The names that a module's files import or define, which no class may have.
const TAKEN: &str =
    "Call Exclusive Extends Extension List Result Sealed Shared String Vec Ok Err E";

pub(super) struct Name {
    pub(super) module: &'static str,
    pub(super) file: String,
    pub(super) ty: String,
    pub(super) is_permanent: bool,
}

pub(super) struct Types<'a> {
    pub(super) cx: &'a Context<'a>,
    names: HashMap<&'a str, Name>,
    /// The structs that some plain struct extends.
    extended: Vec<&'a str>,
}

impl<'a> Types<'a> {
    pub(super) fn new(cx: &'a Context<'a>, classes: &'a [Class<'a>]) -> Self {
        let mut scopes = HashMap::<_, Scope>::new();
        let mut name = |class: &Class<'_>| {
            let module = super::module_of(class.handle.namespace);
            let scope = scopes.entry(module).or_insert_with(|| Scope::with(TAKEN));
            Name {
                module,
                // No file may hide a name that the files import.
                file: scope.claim(format!(
                    "{}_object",
                    names::of_module(&class.words).trim_end_matches('_')
                )),
                ty: scope.claim(names::camel(&class.words)),
                is_permanent: class.is_permanent,
            }
        };
        let names = classes
            .iter()
            .map(|it| (it.handle.name.as_str(), name(it)))
            .collect();
        let bases = cx.model.plain_extensions().flat_map(|it| match &it.kind {
            level_zero_spec::Kind::Struct(it) => &it.extends[..],
            _ => &[],
        });
        Self {
            cx,
            names,
            extended: bases.map(String::as_str).collect(),
        }
    }

    pub(super) fn name(&self, handle: &Item) -> &Name {
        &self.names[handle.name.as_str()]
    }

    pub(super) fn class(&self, handle: &Item) -> TokenStream {
        let name = self.name(handle);
        let (module, ty) = (ident(name.module), ident(&name.ty));
        quote!(#module::#ty)
    }

    pub(super) fn is_extended(&self, param: &Field) -> bool {
        self.extended
            .contains(&self.cx.model.resolve(&param.ty).base.as_str())
    }

    /// The C type of what a parameter points at.
    pub(super) fn pointee(&self, param: &Field) -> TokenStream {
        let mut ty = param.ty.clone();
        ty.pointers.pop();
        self.cx.ty(&ty)
    }

    /// The type of one element of what a parameter points at.
    pub(super) fn element(&self, param: &Field, element: Element<'_>) -> TokenStream {
        match element {
            Element::Data | Element::Checked(_) => self.pointee(param),
            Element::Bool => quote!(bool),
            Element::Byte | Element::Char => quote!(u8),
            Element::String => quote!(String),
            Element::Object(handle) | Element::Created(handle, _) => self.class(handle),
        }
    }
}
