//! The kinds and the sizes of a kernel's parameters.

use std::collections::{HashMap, HashSet};

use super::words::*;

/// A parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parameter {
    Pointer,
    /// A pointer to local memory, of which the program gives only the size.
    Local,
    /// A number or a vector, of this many bytes.
    Scalar(u32),
    /// Any other value, of this many bytes. Zero means that its size is not known.
    Aggregate(u32),
}

impl Parameter {
    /// The bytes of its value, or zero.
    pub(crate) fn size(self) -> u32 {
        match self {
            Self::Pointer => 8,
            Self::Local => 0,
            Self::Scalar(size) | Self::Aggregate(size) => size,
        }
    }

    /// The size that an argument must have. Zero allows any.
    pub(crate) fn required_size(self) -> u32 {
        match self {
            Self::Aggregate(_) => 0,
            _ => self.size(),
        }
    }
}

#[derive(Clone, Copy)]
struct Type {
    parameter: Parameter,
    size: u32,
    alignment: u32,
    pointee: Option<u32>,
}

impl Type {
    fn new(parameter: Parameter, size: u32, alignment: u32) -> Self {
        Self {
            parameter,
            size,
            alignment: alignment.max(1),
            pointee: None,
        }
    }

    fn scalar(size: u32) -> Self {
        Self::new(Parameter::Scalar(size), size, size)
    }

    fn aggregate(size: u32, alignment: u32) -> Self {
        Self::new(Parameter::Aggregate(size), size, alignment)
    }
}

/// The layout of a module's types, which is that of OpenCL C.
#[derive(Default)]
pub(super) struct Types {
    known: HashMap<u32, Type>,
    constants: HashMap<u32, u32>,
    packed: HashSet<u32>,
    /// Parameters that are structs, and only look like pointers.
    by_value: HashSet<u32>,
}

impl Types {
    /// Takes in an instruction. A type whose layout cannot be worked out stays unknown.
    pub(super) fn read(&mut self, opcode: u32, operands: &[u32]) -> Option<()> {
        let (&id, rest) = operands.split_first()?;
        let ty = match (opcode, rest) {
            (OP_TYPE_BOOL, []) => Type::aggregate(1, 1),
            (OP_TYPE_INT | OP_TYPE_FLOAT, [bits, ..]) => Type::scalar(bits / 8),
            (OP_TYPE_VECTOR, [element, count @ ..=16]) => {
                let element = self.known.get(element)?;
                Type::scalar(element.size.checked_mul(count.next_power_of_two())?)
            }
            (OP_TYPE_ARRAY, [element, length]) => {
                let (element, length) = (self.known.get(element)?, self.constants.get(length)?);
                Type::aggregate(element.size.checked_mul(*length)?, element.alignment)
            }
            (OP_TYPE_STRUCT, members) => self.structure(members, self.packed.contains(&id))?,
            (OP_TYPE_POINTER, [WORKGROUP_STORAGE, _]) => Type::new(Parameter::Local, 8, 8),
            (OP_TYPE_POINTER | OP_TYPE_FORWARD_POINTER, [_, pointee @ ..]) => Type {
                pointee: pointee.first().copied(),
                ..Type::new(Parameter::Pointer, 8, 8)
            },
            _ => {
                self.note(opcode, id, rest);
                return None;
            }
        };
        self.known.insert(id, ty);
        Some(())
    }

    fn note(&mut self, opcode: u32, first: u32, rest: &[u32]) {
        match (opcode, rest) {
            (OP_CONSTANT, [id, value] | [id, value, 0]) => _ = self.constants.insert(*id, *value),
            (OP_DECORATE, [C_PACKED]) => _ = self.packed.insert(first),
            (OP_DECORATE, [PARAMETER_ATTRIBUTE, BY_VALUE]) => _ = self.by_value.insert(first),
            (OP_GROUP_DECORATE, targets) => {
                for decorated in [&mut self.packed, &mut self.by_value] {
                    if decorated.contains(&first) {
                        decorated.extend(targets);
                    }
                }
            }
            _ => {}
        }
    }

    fn structure(&self, members: &[u32], is_packed: bool) -> Option<Type> {
        let (mut size, mut alignment) = (0_u32, 1);
        for member in members {
            let member = self.known.get(member)?;
            let own = if is_packed { 1 } else { member.alignment };
            size = size
                .checked_next_multiple_of(own)?
                .checked_add(member.size)?;
            alignment = alignment.max(own);
        }
        let size = size.checked_next_multiple_of(alignment)?;
        Some(Type::aggregate(size, alignment))
    }

    pub(super) fn parameter(&self, ty: u32, id: u32) -> Parameter {
        let ty = self.known.get(&ty);
        if self.by_value.contains(&id) {
            let pointee = ty.and_then(|it| self.known.get(&it.pointee?));
            return Parameter::Aggregate(pointee.map_or(0, |it| it.size));
        }
        ty.map_or(Parameter::Aggregate(0), |it| it.parameter)
    }
}
