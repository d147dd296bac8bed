//! What the API consists of. Every name is the C name.

mod drivers;
mod field;
mod meaning;
mod method;
mod names;
mod replacement;
mod table;
mod ty;

use serde::{Deserialize, Serialize};

pub use drivers::{DriverRelease, Offer, Route};
pub(crate) use field::Readable;
pub use field::{Count, Direction, Field, Length, Ownership};
pub use meaning::{Action, Meaning, Purpose};
pub use method::{Answers, Class, Element, Method, Passing, Threads};
pub(crate) use names::{ext_twin, is_identifier};
pub use names::{snake_case, stem};
pub use replacement::Replacement;
pub use table::Table;
pub use ty::{Primitive, Type};

use crate::{Location, Version};

/// A part of the API, which is also a prefix of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Namespace {
    /// The core API.
    Ze,
    /// Tools: metrics, debugging and tracing.
    Zet,
    /// System management.
    Zes,
    /// The runtime API.
    Zer,
    /// The loader's own API, from an overlay.
    Zel,
    /// Functions of Intel's GPU driver that exist only by name, from an overlay.
    Zex,
}

impl Namespace {
    /// Every namespace.
    pub const ALL: &[Self] = &[
        Self::Ze,
        Self::Zet,
        Self::Zes,
        Self::Zer,
        Self::Zel,
        Self::Zex,
    ];

    /// The prefix, such as `zes`.
    pub fn prefix(self) -> &'static str {
        ["ze", "zet", "zes", "zer", "zel", "zex"][self as usize]
    }

    /// The spec's folder for this namespace, such as `sysman`.
    #[doc(hidden)]
    pub fn section(self) -> Option<&'static str> {
        ["core", "tools", "sysman", "runtime"]
            .get(self as usize)
            .copied()
    }
}

/// When something entered the API, and whether it is deprecated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Availability {
    /// The first version that has it.
    pub since: Version,
    /// Whether the spec calls it deprecated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deprecated: bool,
    /// The version that deprecated it, where the spec names one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deprecated_since: Option<Version>,
}

impl Availability {
    pub(crate) fn since(since: Version) -> Self {
        Self {
            since,
            ..Self::default()
        }
    }
}

/// A constant, a type or a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// The C name. That of a flag set ends in `_flags_t`.
    pub name: String,
    /// The part of the API that declares it.
    pub namespace: Namespace,
    /// The name of the file that declares it, without folder or extension.
    pub file: String,
    /// Its versions.
    #[serde(flatten)]
    pub availability: Availability,
    /// What to use instead, if it is deprecated and the spec says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replacement: Option<Replacement>,
    /// The name that drivers report for the extension that it belongs to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extension: Option<String>,
    /// What it is.
    #[serde(flatten)]
    pub kind: Kind,
    /// Where the item comes from: the spec, an overlay or a rule.
    #[serde(skip)]
    pub origin: Origin,
    /// Its place in the YAML. A stored snapshot keeps none.
    #[serde(skip)]
    pub location: Option<Location>,
}

impl Item {
    /// The members of a struct or union, or the parameters of a function or callback.
    pub fn fields(&self) -> &[Field] {
        match &self.kind {
            Kind::Struct(it) => &it.members,
            Kind::Callback(it) | Kind::Function(Function { signature: it, .. }) => &it.params,
            _ => &[],
        }
    }

    pub(crate) fn fields_mut(&mut self) -> &mut [Field] {
        match &mut self.kind {
            Kind::Struct(it) => &mut it.members,
            Kind::Callback(it) | Kind::Function(Function { signature: it, .. }) => &mut it.params,
            _ => &mut [],
        }
    }

    /// The named values of an enum or a flag set.
    pub(crate) fn enumerators(&self) -> &[Enumerator] {
        match &self.kind {
            Kind::Enum(it) => &it.enumerators,
            _ => &[],
        }
    }

    /// Visits the versions and the replacement of the item, and of each of its parts.
    pub(crate) fn for_each_status(
        &mut self,
        mut visit: impl FnMut(&mut Availability, &mut Option<Replacement>),
    ) {
        visit(&mut self.availability, &mut self.replacement);
        for field in self.fields_mut() {
            visit(&mut field.availability, &mut field.replacement);
        }
        if let Kind::Enum(it) = &mut self.kind {
            for enumerator in &mut it.enumerators {
                visit(&mut enumerator.availability, &mut enumerator.replacement);
            }
        }
    }

    /// The function, if it is one.
    pub fn function(&self) -> Option<&Function> {
        match &self.kind {
            Kind::Function(function) => Some(function),
            _ => None,
        }
    }

    /// Whether it is a function that a driver can offer: one of the spec, or one of `zex`.
    #[doc(hidden)]
    pub fn is_driver_function(&self) -> bool {
        self.function().is_some()
            && (self.origin == Origin::Spec || self.namespace == Namespace::Zex)
    }

    /// Whether a field can have it as its type.
    #[doc(hidden)]
    pub fn is_type(&self) -> bool {
        !matches!(
            self.kind,
            Kind::Constant(_) | Kind::Preset(_) | Kind::Function(_)
        )
    }

    /// Whether Intel's C headers declare it.
    #[doc(hidden)]
    pub fn in_headers(&self) -> bool {
        match self.origin {
            Origin::Derived {
                role: Role::Params | Role::Callback,
                ..
            } => {
                matches!(self.namespace, Namespace::Ze | Namespace::Zer)
            }
            _ => self.namespace != Namespace::Zex,
        }
    }

    /// Every type that it mentions, with the place of the mention.
    pub(crate) fn types(&self) -> impl Iterator<Item = (&Type, Option<&Location>)> {
        let own = match &self.kind {
            Kind::Alias { of } => Some(of),
            Kind::Preset(preset) => Some(&preset.ty),
            Kind::Callback(it) | Kind::Function(Function { signature: it, .. }) => {
                Some(&it.returns)
            }
            _ => None,
        };
        let here = self.location.as_ref();
        let fields = self.fields().iter();
        let fields = fields.map(move |field| (&field.ty, field.location.as_ref().or(here)));
        own.map(|ty| (ty, here)).into_iter().chain(fields)
    }
}

/// Where an item comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The spec's YAML.
    #[default]
    Spec,
    /// An overlay of this crate.
    Overlay,
    /// A rule, applied to something else.
    #[non_exhaustive]
    Derived {
        /// The rule.
        role: Role,
        /// The function, or else the class or namespace, that it was applied to.
        of: String,
    },
}

/// What a derived item is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The type of a pointer to a function.
    Pointer,
    /// A function's `*_params_t`.
    Params,
    /// The type of a function's tracing callback.
    Callback,
    /// A function's `zelTracer*RegisterCallback`.
    Register,
    /// A class's dispatch table.
    Table,
    /// The function that fills a dispatch table.
    Getter,
    /// A namespace's `*_dditable_t`.
    Tables,
    /// A namespace's `*_dditable_driver_t`.
    DriverTables,
    /// A class's `*_callbacks_t`, or `ze_callbacks_t`.
    Callbacks,
    /// `ze_handle_t`.
    HandleHeader,
}

/// What an item is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// A macro with a value.
    Constant(Constant),
    /// A constant struct.
    Preset(Preset),
    /// A pointer to something opaque.
    Handle,
    /// A typedef, or a handle that is another handle.
    #[non_exhaustive]
    Alias {
        /// The type that it stands for.
        of: Type,
    },
    /// An enum or a flag set.
    Enum(Enum),
    /// A struct or a union.
    Struct(Struct),
    /// A function pointer type.
    Callback(Signature),
    /// A function.
    Function(Function),
}

/// The value of a macro.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Constant {
    /// A plain decimal number, which is how the spec writes lengths.
    Size(u32),
    /// Any other number that fits 32 bits.
    U32(u32),
    /// A `long long`.
    U64(u64),
    /// A string, without its quotes.
    Text(String),
}

impl Constant {
    /// The number, if it is one.
    pub(crate) fn number(&self) -> Option<u64> {
        match *self {
            Self::Size(value) | Self::U32(value) => Some(value.into()),
            Self::U64(value) => Some(value),
            Self::Text(_) => None,
        }
    }
}

/// A constant struct.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Preset {
    /// The struct.
    #[serde(rename = "type")]
    pub ty: Type,
    /// The members that are not zero.
    pub values: std::collections::BTreeMap<String, u64>,
}

/// An enum or a flag set. Both are 32 bits wide.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Enum {
    /// Whether the values are bits to combine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flags: bool,
    /// The named values. A value may have several names.
    pub enumerators: Vec<Enumerator>,
}

/// A named value of an enum.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Enumerator {
    /// The full C name.
    pub name: String,
    /// The value.
    pub value: u32,
    /// Its versions.
    #[serde(flatten)]
    pub availability: Availability,
    /// What to use instead, if it is deprecated and the spec says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replacement: Option<Replacement>,
    /// Its place in the YAML.
    #[serde(skip)]
    pub location: Option<Location>,
}

/// A struct or a union.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Struct {
    /// Whether the members overlap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub union: bool,
    /// The enumerators or constants that mark it in `stype`, the usual one first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stypes: Vec<String>,
    /// The structs and functions whose `pNext` may point at it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extends: Vec<String>,
    /// The members, those of its base first.
    pub members: Vec<Field>,
}

impl Struct {
    /// Whether it starts with `stype` and `pNext`.
    pub fn is_chainable(&self) -> bool {
        matches!(&self.members[..], [stype, next, ..]
            if !self.union && stype.name == "stype" && next.is_chain())
    }
}

/// What a function takes and gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// The return type.
    pub returns: Type,
    /// Whether it is `__stdcall` on Windows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdcall: bool,
    /// The parameters.
    pub params: Vec<Field>,
}

/// A function.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// What it takes and gives.
    #[serde(flatten)]
    pub signature: Signature,
    /// How many threads may be in it at once.
    #[serde(default, skip_serializing_if = "is_default")]
    #[doc(hidden)]
    pub threads: Threads,
    /// The results that it may give, besides `SUCCESS` and errors.
    #[serde(default, skip_serializing_if = "is_default")]
    #[doc(hidden)]
    pub answers: Vec<String>,
    /// The function of the spec that this one stands in for on some drivers, from an overlay.
    #[serde(skip)]
    pub alias_of: Option<String>,
    /// The releases of Intel's GPU driver that offer it, from an overlay.
    #[serde(skip)]
    #[doc(hidden)]
    pub offers: Vec<Offer>,
}

impl Function {
    pub(crate) fn new(signature: Signature) -> Self {
        Self {
            signature,
            threads: Threads::Unstated,
            answers: Vec::new(),
            alias_of: None,
            offers: Vec::new(),
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
