//! One method: its parameters, the steps before and after its call, and its docs.

use level_zero_spec::{Answers, Element, Field, Item, Method, Passing};
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::checks::checked;
use super::types::Types;
use crate::context::ident;
use crate::docs;
use crate::names::{self, Scope};

/// The method, and for a query of one struct also a method that chains an extension to the struct.
pub(super) fn functions(
    types: &Types<'_>,
    method: &Method<'_>,
    name: &str,
    scope: &mut Scope,
) -> TokenStream {
    let plain = Builder::new(types, method, None).finish(name);
    let extended = extensible_output(types, method).map(|index| {
        let name = scope.claim(format!("{}_with", name.trim_end_matches('_')));
        Builder::new(types, method, Some(index)).finish(&name)
    });
    quote!(#plain #extended)
}

fn extensible_output(types: &Types<'_>, method: &Method<'_>) -> Option<usize> {
    let is_output = |it: &(usize, &Passing<'_>)| {
        matches!(
            it.1,
            Passing::Out(_) | Passing::OutForEach(..) | Passing::List(_)
        )
    };
    let outputs: Vec<_> = method
        .passing
        .iter()
        .enumerate()
        .filter(is_output)
        .collect();
    let [(index, Passing::Out(Element::Data))] = outputs[..] else {
        return None;
    };
    let is_extended = types.is_extended(&method.function.fields()[index]);
    (is_extended && method.conditions.is_empty()).then_some(index)
}

pub(super) fn destroyer(passing: Passing<'_>) -> Option<&Item> {
    match passing {
        Passing::Out(Element::Created(_, it)) | Passing::List(Element::Created(_, it)) => Some(it),
        _ => None,
    }
}

struct Builder<'a> {
    types: &'a Types<'a>,
    method: &'a Method<'a>,
    /// The name of each parameter of the function, which its local variables share.
    names: Vec<Ident>,
    call: Ident,
    result: Ident,
    generics: TokenStream,
    parameters: Vec<TokenStream>,
    /// Lengths are taken first, because later steps hide the slices behind their raw forms.
    lengths: Vec<TokenStream>,
    steps: Vec<TokenStream>,
    arguments: Vec<TokenStream>,
    lists: Vec<Ident>,
    outputs: Vec<Output>,
}

struct Output {
    label: String,
    ty: TokenStream,
    value: TokenStream,
}

impl<'a> Builder<'a> {
    fn new(types: &'a Types<'a>, method: &'a Method<'a>, extended: Option<usize>) -> Self {
        let (params, mut scope) = (method.function.fields(), Scope::default());
        let names = names::of_fields(params)
            .into_iter()
            .map(|it| ident(&scope.claim(it)))
            .collect();
        let [call, result, extension] =
            ["call", "result", "extension"].map(|it| ident(&scope.claim(it.to_owned())));
        let mut this = Self {
            types,
            method,
            names,
            call,
            result,
            generics: TokenStream::new(),
            parameters: Vec::new(),
            lengths: Vec::new(),
            steps: Vec::new(),
            arguments: Vec::new(),
            lists: Vec::new(),
            outputs: Vec::new(),
        };
        for (index, (param, &passing)) in params.iter().zip(&method.passing).enumerate() {
            let argument = this.pass(index, param, passing);
            this.arguments.push(argument);
        }
        if let Some(index) = extended {
            let (base, name) = (types.pointee(&params[index]), &this.names[index]);
            this.generics = quote!(<E: Extension + Extends<#base>>);
            this.steps
                .push(quote!(let mut #extension = E::default(); #name.push_next(&mut #extension);));
            this.outputs[0].value = quote!(#base { p_next: null_mut(), ..#name });
            this.outputs.push(Output {
                label: "E".to_owned(),
                ty: quote!(E),
                value: quote!(#extension),
            });
        }
        this
    }

    fn is_safe(&self) -> bool {
        self.method.conditions.is_empty()
    }

    /// Adds what a parameter needs, and gives its argument in the call.
    fn pass(&mut self, index: usize, param: &Field, passing: Passing<'_>) -> TokenStream {
        let (name, call, label) = (self.names[index].clone(), self.call.clone(), &param.name);
        if self.is_safe() && checked(passing).is_some() {
            self.steps.push(quote!(#call.check(#label, &#name)?;));
        }
        match passing {
            Passing::Receiver => quote!(self.as_raw()),
            Passing::Null => quote!(null_mut()),
            Passing::In(Element::Bool) => {
                self.take(&name, quote!(bool));
                quote!(#name.into())
            }
            Passing::In(Element::Object(class)) => self.object(&name, param, class),
            Passing::Raw | Passing::In(_) => {
                self.take(&name, self.types.cx.ty(&param.ty));
                quote!(#name)
            }
            Passing::InBehind(element) => self.behind(&name, param, element),
            Passing::InOut(element) => {
                let ty = self.types.element(param, element);
                self.take(&name, quote!(&mut #ty));
                quote!(#name)
            }
            Passing::Text => self.text(&name, param),
            Passing::Slice(element, _) => self.slice(&name, param, element),
            Passing::SliceInOut(element, _) => {
                let ty = self.types.element(param, element);
                self.take(&name, quote!(&mut [#ty]));
                quote!(array(#name))
            }
            Passing::Length(_) => self.length(index, param),
            Passing::Out(element) => self.out(&name, param, element),
            Passing::OutForEach(element, slice) => {
                let (ty, slice) = (self.types.element(param, element), &self.names[slice]);
                self.lengths
                    .push(quote!(let mut #name = vec![<#ty>::default(); #slice.len()];));
                self.give(param, quote!(Vec<#ty>), quote!(#name));
                quote!(array(&mut #name))
            }
            Passing::List(element) => self.list(&name, param, element),
            Passing::Count(list) => {
                let list = &self.names[list];
                quote!(#list.count())
            }
        }
    }

    fn take(&mut self, name: &Ident, ty: TokenStream) {
        self.parameters.push(quote!(#name: #ty));
    }

    fn give(&mut self, param: &Field, ty: TokenStream, value: TokenStream) {
        self.outputs.push(Output {
            label: param.name.clone(),
            ty,
            value,
        });
    }

    fn object(&mut self, name: &Ident, param: &Field, class: &Item) -> TokenStream {
        let (ty, call, label) = (self.types.class(class), self.call.clone(), &param.name);
        if param.optional {
            self.take(name, quote!(Option<&#ty>));
            self.steps
                .push(quote!(let #name = #call.optional_handle(#label, #name)?;));
        } else {
            self.take(name, quote!(&#ty));
            self.steps
                .push(quote!(let #name = #call.handle(#label, #name)?;));
        }
        quote!(#name)
    }

    /// The driver gets a copy, since C may declare an input without `const`.
    fn behind(&mut self, name: &Ident, param: &Field, element: Element<'_>) -> TokenStream {
        let ty = self.types.element(param, element);
        if param.optional {
            self.take(name, quote!(Option<&#ty>));
            self.steps.push(quote!(let mut #name = #name.copied();));
            quote!(array(#name.as_mut_slice()))
        } else {
            self.take(name, quote!(&#ty));
            self.steps.push(quote!(let mut #name = *#name;));
            quote!(&raw mut #name)
        }
    }

    fn text(&mut self, name: &Ident, param: &Field) -> TokenStream {
        let (call, label) = (self.call.clone(), &param.name);
        if param.optional {
            self.take(name, quote!(Option<&str>));
            self.steps
                .push(quote!(let mut #name = #call.optional_text(#label, #name)?;));
        } else {
            self.take(name, quote!(&str));
            self.steps
                .push(quote!(let mut #name = #call.text(#label, #name)?;));
        }
        quote!(array(&mut #name))
    }

    fn slice(&mut self, name: &Ident, param: &Field, element: Element<'_>) -> TokenStream {
        let (ty, call, label) = (
            self.types.element(param, element),
            self.call.clone(),
            &param.name,
        );
        if let Element::Object(_) = element {
            self.take(name, quote!(&[&#ty]));
            self.steps
                .push(quote!(let mut #name = #call.handles(#label, #name)?;));
            return quote!(array(&mut #name));
        }
        self.take(name, quote!(&[#ty]));
        if param.ty.pointers.last() == Some(&true) {
            return quote!(const_array(#name));
        }
        self.steps.push(quote!(let mut #name = #name.to_vec();));
        quote!(array(&mut #name))
    }

    fn length(&mut self, index: usize, param: &Field) -> TokenStream {
        let is_counted = |it: &(&Ident, &Passing<'_>)| matches!(*it.1, Passing::Slice(_, count) | Passing::SliceInOut(_, count) if count == index);
        let slices = self
            .names
            .iter()
            .zip(&self.method.passing)
            .filter(is_counted)
            .map(|it| it.0);
        let (name, call, label) = (&self.names[index], &self.call, &param.name);
        let length = quote!(#call.length(#label, &[#(#slices.len()),*])?);
        if param.ty.pointers.is_empty() {
            self.lengths.push(quote!(let #name = #length;));
            quote!(#name)
        } else {
            self.lengths.push(quote!(let mut #name = #length;));
            quote!(&raw mut #name)
        }
    }

    fn out(&mut self, name: &Ident, param: &Field, element: Element<'_>) -> TokenStream {
        let (raw, call) = (self.types.pointee(param), self.call.clone());
        self.steps.push(quote!(let mut #name = <#raw>::default();));
        let ty = self.types.element(param, element);
        let (ty, value) = match element {
            Element::Bool => (ty, quote!(#name != 0)),
            Element::String => (ty, quote!(unsafe { string(#name) })),
            Element::Object(class) => {
                let is_permanent = self.types.name(class).is_permanent;
                (
                    quote!(Option<#ty>),
                    quote!(unsafe { #call.found(#name, #is_permanent) }),
                )
            }
            Element::Created(_, destroyer) => {
                let destroyer = ident(self.types.cx.method(destroyer));
                (
                    ty,
                    quote!(unsafe { #call.created(#name, destroy::#destroyer) }?),
                )
            }
            _ => (ty, quote!(#name)),
        };
        self.give(param, ty, value);
        quote!(&raw mut #name)
    }

    fn list(&mut self, name: &Ident, param: &Field, element: Element<'_>) -> TokenStream {
        let (ty, call) = (self.types.element(param, element), self.call.clone());
        let raw = match element {
            Element::Byte | Element::Char => quote!(u8),
            _ => self.types.pointee(param),
        };
        self.steps
            .push(quote!(let mut #name = List::<#raw, _>::new();));
        self.lists.push(name.clone());
        let value = match element {
            Element::Char => quote!(#name.into_text()),
            Element::String => quote!(unsafe { #name.into_strings() }),
            Element::Object(class) => {
                let is_permanent = self.types.name(class).is_permanent;
                quote!(unsafe { #call.all_found(#name.into_vec(), #is_permanent) })
            }
            Element::Created(_, destroyer) => {
                let destroyer = ident(self.types.cx.method(destroyer));
                quote!(unsafe { #call.all_created(#name.into_vec(), destroy::#destroyer) })
            }
            _ => quote!(#name.into_vec()),
        };
        let ty = match element {
            Element::Char => quote!(String),
            _ => quote!(Vec<#ty>),
        };
        self.give(param, ty, value);
        quote!(#name.items())
    }

    /// The call, which is repeated while a list asks for more room.
    fn invocation(&self) -> TokenStream {
        let Self {
            call,
            result,
            arguments,
            lists,
            ..
        } = self;
        let function = ident(self.types.cx.method(self.method.function));
        let once = quote!(unsafe { #call.driver().#function(#(#arguments),*) });
        if lists.is_empty() {
            return quote!(let #result = #once;);
        }
        quote! {
            let #result = loop {
                let #result = #once;
                if !(#(#lists.make_room(&#result))|*) {
                    break #result;
                }
            };
        }
    }

    /// The type of the method's value, and the statements that give the value.
    fn ending(&mut self) -> (TokenStream, TokenStream) {
        let (call, result) = (self.call.clone(), self.result.clone());
        let returns = self
            .method
            .function
            .function()
            .map(|it| &it.signature.returns);
        let mut first = |label: &str, ty| {
            let value = quote!(#result);
            self.outputs.insert(
                0,
                Output {
                    label: label.to_owned(),
                    ty,
                    value,
                },
            );
        };
        let check = match (
            self.method.answers,
            returns.filter(|it| !it.is("ze_result_t")),
        ) {
            (_, Some(returns)) if !returns.is("void") => {
                first("the function's value", self.types.cx.ty(returns));
                quote!(let #result = #call.succeeded(#result)?;)
            }
            (Answers::TrueOrFalse, _) => {
                first("the answer", quote!(bool));
                quote!(let #result = #call.is_true(#result)?;)
            }
            (Answers::Several, _) => {
                first("the result code", quote!(ze::Result));
                quote!(let #result = #call.answer(#result)?;)
            }
            (Answers::NotReady, _) if self.outputs.is_empty() => {
                return (quote!(bool), quote!(#call.is_ready(#result)));
            }
            (Answers::NotReady, _) => quote!(if !#call.is_ready(#result)? { return Ok(None); }),
            (Answers::None, _) if self.outputs.is_empty() => {
                return (quote!(()), quote!(#call.succeeded(#result)));
            }
            (Answers::None, _) => quote!(#call.succeeded(#result)?;),
        };
        let (types, values): (Vec<_>, Vec<_>) =
            self.outputs.iter().map(|it| (&it.ty, &it.value)).unzip();
        let (ty, value) = match (&types[..], &values[..]) {
            ([ty], [value]) => (quote!(#ty), quote!(#value)),
            _ => (quote!((#(#types),*)), quote!((#(#values),*))),
        };
        match self.method.answers {
            Answers::NotReady => (quote!(Option<#ty>), quote!(#check Ok(Some(#value)))),
            _ => (ty, quote!(#check Ok(#value))),
        }
    }

    fn docs(&self) -> TokenStream {
        let mut notes = Vec::new();
        if self.outputs.len() > 1 {
            let label = |it: &Output| {
                if it.label.contains(' ') {
                    it.label.clone()
                } else {
                    format!("`{}`", it.label)
                }
            };
            let labels: Vec<_> = self.outputs.iter().map(label).collect();
            notes.push(format!("It gives {}.", labels.join(", ")));
        }
        if !self.generics.is_empty() {
            notes.push("A driver that does not know the extension leaves it zero.".to_owned());
        }
        match self.method.answers {
            Answers::NotReady if self.outputs.is_empty() => {
                notes.push("`NOT_READY` gives `false`.".to_owned())
            }
            Answers::NotReady => notes.push("`NOT_READY` gives `None`.".to_owned()),
            Answers::Several => notes.push("A warning or `NOT_READY` is no error.".to_owned()),
            _ => {}
        }
        if self.method.takes_turns {
            notes.push(
                "The spec does not let threads make this call at once, so they take turns."
                    .to_owned(),
            );
        }
        let mut lines = vec![format!(
            "Calls {}",
            docs::summary(self.types.cx.model, self.method.function)
        )];
        if !notes.is_empty() {
            lines.extend([String::new(), notes.join(" ")]);
        }
        if !self.is_safe() {
            lines.extend(["", "# Safety", ""].map(str::to_owned));
            lines.extend(self.method.conditions.iter().map(|it| format!("- {it}")));
        }
        docs::lines(&lines)
    }

    fn finish(mut self, name: &str) -> TokenStream {
        let (output, ending) = self.ending();
        let (docs, invocation) = (self.docs(), self.invocation());
        let Self {
            call,
            generics,
            parameters,
            lengths,
            steps,
            ..
        } = &self;
        let c_name = &self.method.function.name;
        let (id, alias, name) = (ident(c_name), docs::alias(c_name, name), ident(name));
        let (unsafety, start) = match self.is_safe() {
            true => (None, quote!(safe)),
            false => (Some(quote!(unsafe)), quote!(vouched)),
        };
        let creates = self
            .method
            .passing
            .iter()
            .any(|&it| destroyer(it).is_some());
        let creating = creates.then(|| quote!(.creating()));
        let turn = self.method.takes_turns.then(|| quote!(.in_turn()));
        quote! {
            #docs
            #alias
            pub #unsafety fn #name #generics(&self, #(#parameters),*) -> Result<#output> {
                let #call = Call::#start(self, ApiId::#id) #creating #turn;
                #(#lengths)*
                #(#steps)*
                #invocation
                #ending
            }
        }
    }
}
