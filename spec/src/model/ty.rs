//! C types.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::is_identifier;

/// A named type behind any number of pointers. It prints and parses as C.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub struct Type {
    /// The name of an item or of a [`Primitive`].
    pub base: String,
    /// For each pointer, from the innermost: whether what it points at is `const`.
    pub pointers: Vec<bool>,
    /// Whether the value itself is `const`, which shows only once something points at it.
    is_const: bool,
}

impl Type {
    pub(crate) fn named(base: impl Into<String>) -> Self {
        Self {
            base: base.into(),
            pointers: Vec::new(),
            is_const: false,
        }
    }

    pub(crate) fn pointer(mut self) -> Self {
        self.pointers.push(std::mem::take(&mut self.is_const));
        self
    }

    /// Whether it is the type `name` itself, and no pointer.
    pub fn is(&self, name: &str) -> bool {
        self.pointers.is_empty() && self.base == name
    }

    /// The base, if C itself defines it.
    pub fn primitive(&self) -> Option<Primitive> {
        use Primitive::*;
        Some(match self.base.as_str() {
            "void" => Void,
            "bool" => Bool,
            "char" => Char,
            "int" => Int,
            "unsigned int" | "unsigned" => UnsignedInt,
            "size_t" | "uintptr_t" => Size,
            "float" => Float(32),
            "double" => Float(64),
            "int8_t" | "signed char" => Signed(8),
            "int16_t" | "short" => Signed(16),
            "int32_t" => Signed(32),
            "int64_t" | "long long" => Signed(64),
            "uint8_t" | "unsigned char" => Unsigned(8),
            "uint16_t" | "unsigned short" => Unsigned(16),
            "uint32_t" => Unsigned(32),
            "uint64_t" | "unsigned long long" => Unsigned(64),
            _ => return None,
        })
    }
}

/// A type that C itself defines. A number is the width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are C's")]
#[non_exhaustive]
pub enum Primitive {
    Void,
    Bool,
    Char,
    Int,
    UnsignedInt,
    Size,
    Float(u8),
    Signed(u8),
    Unsigned(u8),
}

impl Primitive {
    /// Whether it can count elements.
    pub(crate) fn is_integer(self) -> bool {
        !matches!(self, Self::Void | Self::Bool | Self::Char | Self::Float(_))
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut levels = text.split('*').map(str::split_whitespace);
        let first = levels.next().expect("a split yields at least once");
        let (consts, words): (Vec<_>, Vec<_>) = first.partition(|&word| word == "const");
        let mut valid = !words.is_empty() && words.iter().all(|word| is_identifier(word));
        let (mut is_const, mut pointers) = (!consts.is_empty(), Vec::new());
        for mut qualifiers in levels {
            pointers.push(is_const);
            is_const = qualifiers.clone().next().is_some();
            valid &= qualifiers.all(|word| word == "const");
        }
        match valid && pointers.len() <= 8 {
            true => Ok(Self {
                base: words.join(" "),
                pointers,
                is_const,
            }),
            false => Err(format!("`{text}` is not a C type")),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut levels = self.pointers.iter().chain([&self.is_const]);
        let prefix = if levels.next() == Some(&true) {
            "const "
        } else {
            ""
        };
        write!(f, "{prefix}{}", self.base)?;
        for &is_const in levels {
            f.write_str(if is_const { "* const" } else { "*" })?;
        }
        Ok(())
    }
}

impl From<Type> for String {
    fn from(ty: Type) -> Self {
        ty.to_string()
    }
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
