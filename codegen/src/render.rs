//! From tokens to formatted text.

use std::fmt::Write;

use proc_macro2::{Ident, TokenStream};
use quote::quote;

/// A source file under construction, with an empty line between its items.
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new(head: &str) -> Self {
        Self(format!("{head}\n"))
    }

    pub(crate) fn item(&mut self, tokens: TokenStream) {
        let _ = write!(self.0, "\n{}", format(tokens));
    }

    /// An item as the input of a macro. A formatter leaves macros alone, so it is wrapped last.
    pub(crate) fn invocation(&mut self, name: &str, tokens: TokenStream) {
        self.rows(name, "", format(tokens).lines());
    }

    /// An `impl` block, with an empty line between its functions. With none, there is no block.
    pub(crate) fn functions(&mut self, of: &Ident, functions: Vec<TokenStream>) {
        if functions.is_empty() {
            return;
        }
        let block = format(quote!(impl #of { #(#functions)* }));
        let _ = write!(
            self.0,
            "\n{}",
            block.replace("\n    }\n    ", "\n    }\n\n    ")
        );
    }

    /// A macro with a row of a table on each line.
    pub(crate) fn rows(
        &mut self,
        name: &str,
        head: &str,
        rows: impl IntoIterator<Item: AsRef<str>>,
    ) {
        let _ = writeln!(
            self.0,
            "\n{name}! {{{}{head}",
            if head.is_empty() { "" } else { " " }
        );
        for row in rows {
            self.0.extend(["    ", row.as_ref(), "\n"]);
        }
        self.0.push_str("}\n");
    }

    /// A line that belongs to the item above it.
    pub(crate) fn line(&mut self, line: impl AsRef<str>) {
        self.0.extend([line.as_ref(), "\n"]);
    }

    pub(crate) fn finish(self) -> String {
        self.0
    }
}

fn format(tokens: TokenStream) -> String {
    prettyplease::unparse(&syn::parse2(tokens).expect("the emitters write Rust"))
}

/// A module that presents its files as one.
pub(crate) fn index<'a>(
    head: &str,
    visibility: &str,
    modules: impl Iterator<Item = &'a str> + Clone,
) -> String {
    let mut text = Text::new(head);
    text.line("");
    modules
        .clone()
        .for_each(|module| text.line(format!("mod {module};")));
    text.line("");
    modules.for_each(|module| text.line(format!("{visibility} use self::{module}::*;")));
    text.finish()
}
