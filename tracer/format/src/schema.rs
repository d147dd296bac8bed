//! The part of a recording that says what its numbers mean, so that it outlives any release of the spec.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use level_zero_api::{ApiId, describe};
use serde::{Deserialize, Serialize};

use crate::{Error, VERSION};

/// The functions and types that a process's records refer to, by index.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    version: u32,
    /// The release of the spec that the recorder was built with.
    pub spec: String,
    /// The functions.
    pub functions: Vec<Function>,
    /// The types.
    pub types: Vec<Type>,
}

/// A function.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// The C name.
    pub name: String,
    /// The index of the type that it returns.
    pub returns: usize,
    /// Its parameters.
    pub params: Vec<Field>,
}

/// A type.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Type {
    /// The C name.
    pub name: String,
    /// How to read it.
    pub kind: Kind,
    /// Its size in bytes.
    pub size: usize,
    /// The members of a struct.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Field>,
    /// The short names and the values of an enum or a flag set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<(String, u32)>,
}

/// How to read a value. See [`describe::Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Kind {
    Void,
    Bool,
    Unsigned,
    Signed,
    Float,
    Handle,
    Enum,
    Flags,
    /// A struct, a union or a string, which is never a bare number.
    Compound,
    #[serde(other)]
    Address,
}

/// A parameter or a member.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// The C name.
    pub name: String,
    /// The index of the type of the values that it is, or leads to.
    #[serde(rename = "type")]
    pub ty: usize,
    /// Whether it is stored as a number with no tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) bare: bool,
    /// Who writes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub direction: Direction,
    /// Whether it yields a handle or an allocation that the caller has to release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub creates: bool,
    /// Whether the call ends the life of this handle or allocation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub releases: bool,
}

/// Who writes a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The caller. It is recorded when the call starts.
    #[default]
    In,
    /// The driver. It is recorded when the call has succeeded.
    Out,
    /// Both, and so it is recorded twice.
    InOut,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn kind(ty: describe::Type) -> Kind {
    use describe::Kind as Described;
    match ty.kind() {
        Described::Void => Kind::Void,
        Described::Bool => Kind::Bool,
        Described::Unsigned | Described::Char => Kind::Unsigned,
        Described::Signed => Kind::Signed,
        Described::Float => Kind::Float,
        Described::Handle => Kind::Handle,
        Described::Enum => Kind::Enum,
        Described::Flags => Kind::Flags,
        Described::Struct | Described::Union | Described::String => Kind::Compound,
        _ => Kind::Address,
    }
}

/// Whether a parameter is always one number.
pub(crate) fn is_bare(param: describe::Field) -> bool {
    param.shape() == describe::Shape::Value && kind(param.ty()) != Kind::Compound
}

fn fields(fields: describe::Fields, are_params: bool) -> Vec<Field> {
    let field = |field: describe::Field| Field {
        name: field.name().to_owned(),
        ty: field.ty().index(),
        bare: are_params && is_bare(field),
        direction: match field.direction() {
            describe::Direction::In => Direction::In,
            describe::Direction::Out => Direction::Out,
            describe::Direction::InOut => Direction::InOut,
        },
        creates: field.creates(),
        releases: field.releases(),
    };
    fields.map(field).collect()
}

impl Schema {
    /// That of this build. Its indices are those of [`ApiId::index`] and [`describe::Type::index`].
    #[doc(hidden)]
    pub fn current() -> Self {
        let function = |id: &ApiId| Function {
            name: id.name().to_owned(),
            returns: id.returns().index(),
            params: fields(id.params(), true),
        };
        let ty = |ty: describe::Type| Type {
            name: ty.name().to_owned(),
            kind: kind(ty),
            size: ty.size(),
            members: fields(ty.fields(), false),
            values: ty
                .enumerators()
                .map(|it| (it.short_name().to_owned(), it.value()))
                .collect(),
        };
        Self {
            version: VERSION,
            spec: level_zero_api::SPEC_RELEASE.to_owned(),
            functions: ApiId::ALL.iter().map(function).collect(),
            types: describe::Type::all().map(ty).collect(),
        }
    }

    /// Writes it into a recording's folder, and gives its file name. Equal schemas share one file.
    #[doc(hidden)]
    pub fn store(&self, dir: &Path) -> Result<String, Error> {
        let (json, mut hasher) = (
            serde_json::to_vec(self).expect("it is plain data"),
            DefaultHasher::new(),
        );
        hasher.write(&json);
        let name = format!("{:016x}.schema", hasher.finish());
        if !dir.join(&name).exists() {
            crate::replace(&dir.join(&name), &json)?;
        }
        Ok(name)
    }

    /// Reads one, and checks that every index in it is in range.
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        let schema: Self = crate::load(path)?;
        let fields = schema
            .functions
            .iter()
            .flat_map(|it| &it.params)
            .chain(schema.types.iter().flat_map(|it| &it.members));
        let mut indices = fields
            .map(|field| field.ty)
            .chain(schema.functions.iter().map(|it| it.returns));
        match indices.find(|&index| index >= schema.types.len()) {
            Some(index) => Err(Error::damaged(path, format!("it has no type {index}"))),
            None => Ok(schema),
        }
    }
}
