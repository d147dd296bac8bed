//! The arguments of a recorded call.

use crate::layout::{Cursor, tag};
use crate::{Field, Schema, Type};

/// The recorder stops at a third of this.
const MAX_DEPTH: usize = 64;

/// An argument, or a part of one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A number, an enum, a handle or an address, widened with zeros. The type tells how to read it.
    Scalar(&'a Type, u64),
    /// A pointer that was not followed.
    Pointer(u64),
    /// Text, which need not be UTF-8, and whether there was more of it.
    Text(&'a [u8], bool),
    /// The first bytes of an array of bytes or of a union, and how many it had.
    Bytes(&'a [u8], u64),
    /// A struct, with those of its members that had been written.
    Struct(&'a Type, Vec<(&'a Field, Value<'a>)>),
    /// The first elements of an array, and how many it had.
    Array(Vec<Value<'a>>, u64),
}

impl<'a> Value<'a> {
    pub(crate) fn read(
        schema: &'a Schema,
        field: &'a Field,
        bytes: &mut Cursor<'a>,
        depth: usize,
    ) -> Option<Self> {
        let ty = schema.types.get(field.ty).filter(|_| depth < MAX_DEPTH)?;
        if field.bare {
            return Some(Self::Scalar(ty, bytes.number()?));
        }
        Some(match bytes.byte()? {
            tag::SCALAR => Self::Scalar(ty, bytes.number()?),
            tag::POINTER => Self::Pointer(bytes.number()?),
            kind @ (tag::TEXT | tag::CUT_TEXT) => Self::Text(bytes.bytes()?, kind == tag::CUT_TEXT),
            tag::BYTES => Self::Bytes(bytes.bytes()?, bytes.number()?),
            tag::STRUCT => {
                let (ty, mut members) = (schema.types.get(bytes.index()?)?, Vec::new());
                while let kind = bytes.byte()?
                    && kind != tag::END
                {
                    (kind == tag::MEMBER).then_some(())?;
                    let member = ty.members.get(bytes.index()?)?;
                    members.push((member, Self::read(schema, member, bytes, depth + 1)?));
                }
                Self::Struct(ty, members)
            }
            tag::ARRAY => {
                let (length, mut elements) = (bytes.number()?, Vec::new());
                while *bytes.0.first()? != tag::END {
                    elements.push(Self::read(schema, field, bytes, depth + 1)?);
                }
                bytes.byte();
                Self::Array(elements, length)
            }
            _ => return None,
        })
    }
}
