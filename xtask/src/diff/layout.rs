//! Sizes and offsets on a 64-bit target.

use std::collections::HashMap;

use level_zero_spec::{Field, Kind, Model, Primitive, Struct, Type};

const POINTER: u64 = 8;

pub(super) struct Layout {
    pub(super) size: u64,
    pub(super) align: u64,
    pub(super) offsets: Vec<u64>,
}

/// A release, and the size and alignment of each struct that was measured in it.
pub(super) struct Side<'a> {
    pub(super) model: &'a Model,
    measured: HashMap<String, (u64, u64)>,
}

impl<'a> Side<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let measured = HashMap::new();
        Self { model, measured }
    }

    /// The number of elements, if the field is an array.
    pub(super) fn length(&self, field: &Field) -> Option<u64> {
        self.model.length(field.length.as_ref()?)
    }

    pub(super) fn kind(&self, ty: &Type) -> Option<&'a Kind> {
        self.model.get(&ty.base).map(|item| &item.kind)
    }

    // The model limits the nesting and the size of structs, so this ends and cannot overflow.
    pub(super) fn layout(&mut self, it: &Struct) -> Layout {
        let (mut end, mut widest, mut offsets) = (0_u64, 1, Vec::new());
        for member in &it.members {
            let (size, align) = self.measure(&member.ty);
            let offset = match it.union {
                true => 0,
                false => end.next_multiple_of(align),
            };
            offsets.push(offset);
            end = end.max(offset + size * self.length(member).unwrap_or(1));
            widest = widest.max(align);
        }
        Layout {
            size: end.next_multiple_of(widest),
            align: widest,
            offsets,
        }
    }

    fn measure(&mut self, ty: &Type) -> (u64, u64) {
        use Primitive::*;
        let ty = self.model.resolve(ty);
        let size = match (ty.primitive(), self.kind(&ty)) {
            _ if !ty.pointers.is_empty() => POINTER,
            (Some(Void | Bool | Char), _) => 1,
            (Some(Int | UnsignedInt), _) | (_, Some(Kind::Enum(_))) => 4,
            (Some(Float(bits) | Signed(bits) | Unsigned(bits)), _) => u64::from(bits / 8),
            (_, Some(Kind::Struct(it))) => {
                if !self.measured.contains_key(&ty.base) {
                    let Layout { size, align, .. } = self.layout(it);
                    self.measured.insert(ty.base.clone(), (size, align));
                }
                return self.measured[&ty.base];
            }
            // What is left is `size_t`, a handle or a callback.
            _ => POINTER,
        };
        (size, size)
    }
}
