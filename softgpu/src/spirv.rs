//! What the driver reads of a SPIR-V module: its kernels, its imports and its specialisation constants.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString};

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_ENTRY_POINT: u32 = 15;
const OP_EXECUTION_MODE: u32 = 16;
const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_FLOAT: u32 = 22;
const OP_TYPE_VECTOR: u32 = 23;
const OP_TYPE_ARRAY: u32 = 28;
const OP_TYPE_STRUCT: u32 = 30;
const OP_TYPE_POINTER: u32 = 32;
const OP_TYPE_FORWARD_POINTER: u32 = 39;
const OP_CONSTANT: u32 = 43;
const OP_SPEC_CONSTANT_TRUE: u32 = 48;
const OP_SPEC_CONSTANT_FALSE: u32 = 49;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_PARAMETER: u32 = 55;
const OP_FUNCTION_END: u32 = 56;
const OP_DECORATE: u32 = 71;
const OP_GROUP_DECORATE: u32 = 74;

const SPEC_ID: u32 = 1;
const C_PACKED: u32 = 10;
const PARAMETER_ATTRIBUTE: u32 = 38;
const BY_VALUE: u32 = 2;
const LINKAGE: u32 = 41;
const IMPORT: u32 = 1;
const WORKGROUP_STORAGE: u32 = 4;
const LOCAL_SIZE: u32 = 17;
const LOCAL_SIZE_HINT: u32 = 18;
const SUBGROUP_SIZE: u32 = 35;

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

#[derive(Clone, Default)]
pub(crate) struct EntryPoint {
    pub(crate) name: CString,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) group_size: Option<[u32; 3]>,
    pub(crate) group_size_hint: Option<[u32; 3]>,
    pub(crate) subgroup_size: Option<u32>,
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

/// The words of one module.
#[derive(Clone)]
pub(crate) struct Spirv(Vec<u32>);

impl Spirv {
    /// The modules that follow each other in `bytes`. Anything that is not SPIR-V has none.
    pub(crate) fn split(bytes: &[u8]) -> Vec<Self> {
        let words = bytes.as_chunks().0.iter();
        let words: Vec<u32> = words.map(|word| u32::from_le_bytes(*word)).collect();
        let (mut rest, mut modules) = (&words[..], Vec::new());
        while rest.len() >= HEADER_WORDS && rest[0] == MAGIC {
            let mut end = HEADER_WORDS;
            while rest.get(end).is_some_and(|&word| word != MAGIC) {
                end += (rest[end] as usize >> 16).max(1);
            }
            let (module, after) = rest.split_at(end.min(rest.len()));
            modules.push(Self(module.to_vec()));
            rest = after;
        }
        modules
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The position, the opcode and the operands of each instruction, up to the first that is damaged.
    fn instructions(&self) -> impl Iterator<Item = (usize, u32, &[u32])> {
        let mut next = HEADER_WORDS;
        std::iter::from_fn(move || {
            let (at, first) = (next, *self.0.get(next)?);
            let operands = self.0.get(at + 1..at + (first as usize >> 16))?;
            next = at + 1 + operands.len();
            Some((at, first & 0xffff, operands))
        })
    }

    /// Fails if the module is cut short or out of step. Compilers tend to end the process on such input.
    pub(crate) fn check(&self) -> Result<(), String> {
        let (mut end, mut is_in_function, mut ids) = (HEADER_WORDS, false, HashSet::new());
        for (at, opcode, operands) in self.instructions() {
            end = at + 1 + operands.len();
            match (opcode, operands) {
                (OP_ENTRY_POINT, [_, id, ..]) => _ = ids.insert(*id),
                (OP_FUNCTION, [_, id, ..]) => (is_in_function, _) = (true, ids.remove(id)),
                (OP_FUNCTION_END, _) => is_in_function = false,
                _ => {}
            }
        }
        if end < self.0.len() || is_in_function || !ids.is_empty() {
            return Err(format!("the SPIR-V is damaged or cut short at word {end}"));
        }
        Ok(())
    }

    /// The names of what it needs from other modules, or from the compiler.
    pub(crate) fn imports(&self) -> impl Iterator<Item = CString> {
        self.instructions()
            .filter_map(|(_, opcode, operands)| match (opcode, operands) {
                (OP_DECORATE, [_, LINKAGE, name @ .., IMPORT]) => string(name),
                _ => None,
            })
    }

    /// Gives a specialisation constant the value that `read` has of the given size. Tells whether it exists.
    pub(crate) fn specialise(&mut self, id: u32, read: impl Fn(usize) -> Vec<u8>) -> bool {
        let (mut targets, mut integers, mut changes) = (Vec::new(), HashMap::new(), Vec::new());
        for (at, opcode, operands) in self.instructions() {
            match (opcode, operands) {
                (OP_DECORATE, [target, SPEC_ID, own]) if *own == id => targets.push(*target),
                (OP_TYPE_INT | OP_TYPE_FLOAT, [ty, bits @ 8..=64, ..]) => {
                    integers.insert(*ty, *bits as usize / 8);
                }
                (OP_SPEC_CONSTANT_TRUE | OP_SPEC_CONSTANT_FALSE, [_, target])
                    if targets.contains(target) =>
                {
                    let opcode = match read(1)[0] {
                        0 => OP_SPEC_CONSTANT_FALSE,
                        _ => OP_SPEC_CONSTANT_TRUE,
                    };
                    changes.push((at, 3 << 16 | opcode));
                }
                (OP_SPEC_CONSTANT, [ty, target, value @ ..]) if targets.contains(target) => {
                    let mut bytes = integers.get(ty).map_or_else(Vec::new, |&size| read(size));
                    bytes.resize(value.len() * 4, 0);
                    let words = bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
                    changes.extend((at + 3..).zip(words));
                }
                _ => {}
            }
        }
        for &(at, word) in &changes {
            self.0[at] = word;
        }
        !changes.is_empty()
    }

    pub(crate) fn entry_points(&self) -> Vec<EntryPoint> {
        let mut kernels = Vec::<(u32, EntryPoint)>::new();
        let mut modes = HashMap::<(u32, u32), &[u32]>::new();
        let mut parameters = HashMap::<u32, Vec<Parameter>>::new();
        let (mut types, mut function) = (Types::default(), 0);
        for (_, opcode, operands) in self.instructions() {
            match (opcode, operands) {
                (OP_ENTRY_POINT, [_, id, name @ ..]) => {
                    let kernel = |name| EntryPoint {
                        name,
                        ..EntryPoint::default()
                    };
                    kernels.extend(string(name).map(|name| (*id, kernel(name))));
                }
                (OP_EXECUTION_MODE, [id, mode, values @ ..]) => {
                    modes.insert((*id, *mode), values);
                }
                (OP_FUNCTION, [_, id, ..]) => function = *id,
                (OP_FUNCTION_PARAMETER, [ty, id]) => {
                    let own = parameters.entry(function).or_default();
                    own.push(types.parameter(*ty, *id));
                }
                _ => _ = types.read(opcode, operands),
            }
        }
        let complete = |(id, kernel): (u32, EntryPoint)| {
            let mode = |mode| modes.get(&(id, mode)).copied().unwrap_or_default();
            EntryPoint {
                parameters: parameters.get(&id).cloned().unwrap_or_default(),
                group_size: mode(LOCAL_SIZE).try_into().ok(),
                group_size_hint: mode(LOCAL_SIZE_HINT).try_into().ok(),
                subgroup_size: mode(SUBGROUP_SIZE).first().copied(),
                ..kernel
            }
        };
        kernels.into_iter().map(complete).collect()
    }
}

/// The layout of a module's types, which is that of OpenCL C.
#[derive(Default)]
struct Types {
    known: HashMap<u32, Type>,
    constants: HashMap<u32, u32>,
    packed: HashSet<u32>,
    /// Parameters that are structs, and only look like pointers.
    by_value: HashSet<u32>,
}

impl Types {
    /// Takes in an instruction. A type whose layout cannot be worked out stays unknown.
    fn read(&mut self, opcode: u32, operands: &[u32]) -> Option<()> {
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

    fn parameter(&self, ty: u32, id: u32) -> Parameter {
        let ty = self.known.get(&ty);
        if self.by_value.contains(&id) {
            let pointee = ty.and_then(|it| self.known.get(&it.pointee?));
            return Parameter::Aggregate(pointee.map_or(0, |it| it.size));
        }
        ty.map_or(Parameter::Aggregate(0), |it| it.parameter)
    }
}

fn string(words: &[u32]) -> Option<CString> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    CStr::from_bytes_until_nul(&bytes).ok().map(CStr::to_owned)
}
