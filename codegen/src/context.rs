//! The model together with its Rust names: what every emitter starts from.

use std::collections::{BTreeMap, HashMap};

use level_zero_spec::{
    Constant, Field, Item, Kind, Length, Model, Namespace, Primitive, Role, Type,
};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::quote;

use crate::names::{self, Scope};

pub(crate) struct Context<'a> {
    pub(crate) model: &'a Model,
    names: HashMap<&'a str, String>,
    /// For each function that a driver can offer: the names of its marker type and of its method.
    markers: HashMap<&'a str, (String, String)>,
    extensions: HashMap<&'a str, &'a Item>,
    /// For each function with a `pNext` parameter: the structs that it takes there.
    chains: HashMap<&'a str, Vec<&'a Item>>,
}

/// The items of one spec file.
pub(crate) struct Group<'a> {
    pub(crate) namespace: Namespace,
    pub(crate) module: String,
    pub(crate) items: Vec<&'a Item>,
}

pub(crate) fn ident(name: &str) -> Ident {
    Ident::new(name, Span::call_site())
}

/// The model's enums are non-exhaustive. This crate pins one version of the model, and so handles every variant.
#[track_caller]
pub(crate) fn unhandled(part: impl std::fmt::Debug) -> ! {
    unreachable!("no emitter handles {part:?}")
}

impl<'a> Context<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        // Older items choose first, so that a new release takes no name away. The items that the templates name
        // come before all others.
        let is_fixed = |item: &Item| matches!(&*item.name, "ze_result_t" | "ze_api_version_t");
        let mut items: Vec<&Item> = model.items().iter().collect();
        items.sort_by_key(|item| (!is_fixed(item), item.availability.since));
        let (mut scopes, mut methods) = (HashMap::<_, Scope>::new(), Scope::default());
        let (mut names, mut markers) = (HashMap::new(), HashMap::new());
        let (mut extensions, mut chains) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for item in items {
            if let Kind::Struct(it) = &item.kind {
                let is_function = |base: &&String| model.get(base).is_some_and(|it| !it.is_type());
                for function in it.extends.iter().filter(is_function) {
                    chains.entry(function.as_str()).or_default().push(item);
                }
            }
            if let Kind::Constant(Constant::Text(name)) = &item.kind
                && item.extension.as_ref() == Some(name)
            {
                extensions.entry(name.as_str()).or_insert(item);
            }
            let scope = scopes.entry(item.namespace).or_default();
            names.insert(item.name.as_str(), scope.claim(names::of_item(item)));
            if item.is_driver_function() {
                let marker = scope.claim(names::of_marker(item));
                markers.insert(
                    item.name.as_str(),
                    (marker, methods.claim(names::snake(&item.name))),
                );
            }
        }
        Self {
            model,
            names,
            markers,
            extensions,
            chains,
        }
    }

    /// The structs that a function takes in its `pNext` parameter, oldest first.
    pub(crate) fn chain_of(&self, function: &str) -> &[&'a Item] {
        self.chains.get(function).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn groups(&self) -> Vec<Group<'a>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for item in self.model.items() {
            groups
                .entry((item.namespace, item.file.as_str()))
                .or_default()
                .push(item);
        }
        let mut modules = BTreeMap::<_, Vec<_>>::new();
        for ((namespace, file), items) in groups {
            modules
                .entry((namespace, names::of_module(file)))
                .or_default()
                .extend(items);
        }
        modules
            .into_iter()
            .map(|((namespace, module), items)| Group {
                namespace,
                module,
                items,
            })
            .collect()
    }

    /// The item with a name that the model itself mentions.
    pub(crate) fn item(&self, name: &str) -> &'a Item {
        self.model
            .get(name)
            .expect("the model defines what it mentions")
    }

    pub(crate) fn derived(&self, role: Role, function: &Item) -> &'a Item {
        self.model
            .derived(role, &function.name)
            .expect("every function has it")
    }

    /// The constant that holds the name of an extension.
    pub(crate) fn extension(&self, name: &str) -> Option<&'a Item> {
        self.extensions.get(name).copied()
    }

    pub(crate) fn name(&self, item: &Item) -> &str {
        &self.names[item.name.as_str()]
    }

    pub(crate) fn marker(&self, function: &Item) -> &str {
        &self.markers[function.name.as_str()].0
    }

    pub(crate) fn method(&self, function: &Item) -> &str {
        &self.markers[function.name.as_str()].1
    }

    /// The item's path from the root of `level-zero-sys`, as text.
    pub(crate) fn path_text(&self, item: &Item) -> String {
        format!("{}::{}", item.namespace.prefix(), self.name(item))
    }

    pub(crate) fn path(&self, item: &Item) -> TokenStream {
        let (namespace, name) = (ident(item.namespace.prefix()), ident(self.name(item)));
        quote!(#namespace::#name)
    }

    /// What a type is, unless it is a pointer or a primitive.
    pub(crate) fn by_value(&self, ty: &Type) -> Option<&'a Item> {
        ty.pointers.is_empty().then(|| self.behind(&ty.base))?
    }

    /// The item that a name stands for, through typedefs.
    fn behind(&self, name: &str) -> Option<&'a Item> {
        let item = self.model.get(name)?;
        match &item.kind {
            Kind::Alias { of, .. } => self.by_value(of),
            _ => Some(item),
        }
    }

    /// The type of a value. A function pointer may be null.
    pub(crate) fn ty(&self, ty: &Type) -> TokenStream {
        let mut tokens = match ty.primitive() {
            Some(Primitive::Void) if ty.pointers.is_empty() => quote!(()),
            Some(primitive) => {
                let name = ident(&primitive_name(primitive));
                quote!(#name)
            }
            None => {
                let path = self.path(self.item(&ty.base));
                match self.behind(&ty.base).map(|item| &item.kind) {
                    Some(Kind::Callback(_)) => quote!(Option<#path>),
                    _ => path,
                }
            }
        };
        for &is_const in &ty.pointers {
            tokens = if is_const {
                quote!(*const #tokens)
            } else {
                quote!(*mut #tokens)
            };
        }
        tokens
    }

    /// The type of a member, which may be an array.
    pub(crate) fn field_type(&self, field: &Field) -> TokenStream {
        let element = self.ty(&field.ty);
        let Some(length) = &field.length else {
            return element;
        };
        let constant = match length {
            Length::Constant(name) => Some(self.item(name)),
            Length::Number(_) => None,
        };
        let size = constant.filter(|item| matches!(item.kind, Kind::Constant(Constant::Size(_))));
        let number =
            Literal::u64_unsuffixed(self.model.length(length).expect("the model has checked it"));
        match (size.map(|item| self.path(item)), field.is_fixed_string()) {
            (Some(path), true) => quote!(FixedStr<{ #path }>),
            (Some(path), false) => quote!([#element; #path]),
            (None, true) => quote!(FixedStr<#number>),
            (None, false) => quote!([#element; #number]),
        }
    }

    /// `name: Type` for each parameter.
    pub(crate) fn parameters(&self, fields: &[Field]) -> Vec<TokenStream> {
        let parameter = |(name, field): (String, &Field)| {
            let (name, ty) = (ident(&name), self.ty(&field.ty));
            quote!(#name: #ty)
        };
        names::of_fields(fields)
            .into_iter()
            .zip(fields)
            .map(parameter)
            .collect()
    }
}

fn primitive_name(primitive: Primitive) -> String {
    match primitive {
        Primitive::Void => "c_void".to_owned(),
        Primitive::Bool => "bool".to_owned(),
        Primitive::Char => "c_char".to_owned(),
        Primitive::Int => "c_int".to_owned(),
        Primitive::UnsignedInt => "c_uint".to_owned(),
        Primitive::Size => "usize".to_owned(),
        Primitive::Float(bits) => format!("f{bits}"),
        Primitive::Signed(bits) => format!("i{bits}"),
        Primitive::Unsigned(bits) => format!("u{bits}"),
        other => unhandled(other),
    }
}
