//! What the driver reads of a SPIR-V module: its kernels, its imports and its specialisation constants.

mod types;
mod words;

use std::collections::{HashMap, HashSet};
use std::ffi::CString;

pub(crate) use types::Parameter;

use types::Types;
use words::*;

#[derive(Clone, Default)]
pub(crate) struct EntryPoint {
    pub(crate) name: CString,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) group_size: Option<[u32; 3]>,
    pub(crate) group_size_hint: Option<[u32; 3]>,
    pub(crate) subgroup_size: Option<u32>,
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

    /// Fails if the module is cut short, is out of step or has a bad opcode. Compilers tend to end the process on such input.
    pub(crate) fn check(&self) -> Result<(), String> {
        let (mut end, mut is_in_function, mut ids) = (HEADER_WORDS, false, HashSet::new());
        for (at, opcode, operands) in instructions(&self.0) {
            end = at + 1 + operands.len();
            match (opcode, operands) {
                (OP_ENTRY_POINT, [_, id, ..]) => _ = ids.insert(*id),
                (OP_FUNCTION, [_, id, ..]) => (is_in_function, _) = (true, ids.remove(id)),
                (OP_FUNCTION_END, _) => is_in_function = false,
                _ if is_bad_opcode(opcode) => {
                    return Err(format!(
                        "the SPIR-V has the opcode {opcode} at word {at}, which no kernel can have"
                    ));
                }
                _ => {}
            }
        }
        if end < self.0.len() || is_in_function || !ids.is_empty() {
            return Err(format!("the SPIR-V is damaged or cut short at word {end}"));
        }
        Ok(())
    }

    /// Whether it has variables that kernels can write and that outlive a launch.
    pub(crate) fn has_globals(&self) -> bool {
        instructions(&self.0).any(|it| matches!(it, (_, OP_VARIABLE, [_, _, GLOBAL_STORAGE, ..])))
    }

    /// The names of what it needs from other modules, or from the compiler.
    pub(crate) fn imports(&self) -> impl Iterator<Item = CString> {
        instructions(&self.0).filter_map(|(_, opcode, operands)| match (opcode, operands) {
            (OP_DECORATE, [_, LINKAGE, name @ .., IMPORT]) => string(name),
            _ => None,
        })
    }

    /// If the module calls through pointers, marks its exported functions as possible callees.
    /// Intel's OpenCL runtime gives the address of no other function.
    pub(crate) fn keep_function_addresses(&mut self) {
        if !instructions(&self.0).any(|it| matches!(it, (_, OP_CAPABILITY, [FUNCTION_POINTERS]))) {
            return;
        }
        let (mut kernels, mut exports) = (HashSet::new(), Vec::new());
        let (mut functions, mut marked) = (HashSet::new(), HashSet::new());
        for (at, opcode, operands) in instructions(&self.0) {
            match (opcode, operands) {
                (OP_ENTRY_POINT, [_, _, name @ ..]) => _ = kernels.insert(string(name)),
                (OP_DECORATE, [id, LINKAGE, name @ .., EXPORT]) => {
                    exports.push((at, *id, string(name)))
                }
                (OP_DECORATE, [id, REFERENCED_INDIRECTLY]) => _ = marked.insert(*id),
                (OP_FUNCTION, [_, id, ..]) => _ = functions.insert(*id),
                _ => {}
            }
        }
        exports.retain(|(_, id, name)| {
            functions.contains(id) && !marked.contains(id) && !kernels.contains(name)
        });
        if let Some(&(at, ..)) = exports.first() {
            let marks = exports
                .iter()
                .flat_map(|it| [3 << 16 | OP_DECORATE, it.1, REFERENCED_INDIRECTLY]);
            self.0.splice(at..at, marks);
            let capability = [2 << 16 | OP_CAPABILITY, INDIRECT_REFERENCES];
            self.0.splice(HEADER_WORDS..HEADER_WORDS, capability);
        }
    }

    /// Gives a specialisation constant the value that `read` has of the given size. Tells whether it exists.
    pub(crate) fn specialise(&mut self, id: u32, read: impl Fn(usize) -> Vec<u8>) -> bool {
        let (mut targets, mut integers, mut changes) = (Vec::new(), HashMap::new(), Vec::new());
        for (at, opcode, operands) in instructions(&self.0) {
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
        for (_, opcode, operands) in instructions(&self.0) {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A kernel that takes `struct { char; long[3]; }` by value, and the same struct packed.
    fn module() -> Vec<u32> {
        let instructions: [&[u32]; 17] = [
            &[OP_ENTRY_POINT, 6, 20, u32::from_le_bytes(*b"k\0\0\0")],
            &[OP_DECORATE, 6, C_PACKED],
            &[OP_DECORATE, 9, SPEC_ID, 1],
            &[OP_DECORATE, 30, PARAMETER_ATTRIBUTE, BY_VALUE],
            &[OP_GROUP_DECORATE, 30, 21, 22],
            &[OP_TYPE_INT, 1, 8, 0],
            &[OP_TYPE_INT, 2, 64, 0],
            &[OP_CONSTANT, 2, 3, 3, 0],
            &[OP_SPEC_CONSTANT, 2, 9, 0, 0],
            &[OP_TYPE_ARRAY, 4, 2, 3],
            &[OP_TYPE_STRUCT, 5, 1, 4],
            &[OP_TYPE_STRUCT, 6, 1, 4],
            &[OP_TYPE_POINTER, 7, 7, 5],
            &[OP_TYPE_POINTER, 8, 7, 6],
            &[OP_FUNCTION, 10, 20, 0, 11],
            &[OP_FUNCTION_PARAMETER, 7, 21],
            &[OP_FUNCTION_PARAMETER, 8, 22],
        ];
        let mut words = vec![MAGIC, 0x1_0000, 0, 31, 0];
        for instruction in instructions {
            words.push((instruction.len() as u32) << 16 | instruction[0]);
            words.extend(&instruction[1..]);
        }
        words.push(1 << 16 | OP_FUNCTION_END);
        words
    }

    #[test]
    fn structs_have_the_sizes_of_opencl_c() {
        let modules = Spirv::split(&Spirv(module().repeat(2)).bytes());
        assert_eq!(modules.len(), 2);
        assert_eq!(modules[1].check(), Ok(()));
        assert_eq!(
            modules[1].entry_points()[0].parameters,
            [32, 25].map(Parameter::Aggregate)
        );
    }

    #[test]
    fn every_cut_is_noticed_and_no_damage_panics() {
        let whole = module();
        for at in HEADER_WORDS + 1..whole.len() {
            assert!(Spirv(whole[..at].to_vec()).check().is_err(), "{at}");
            for word in [
                0,
                1,
                16,
                MAGIC,
                1 << 16 | OP_SPEC_CONSTANT,
                1 << 31,
                u32::MAX,
            ] {
                let mut damaged = whole.clone();
                damaged[at] = word;
                for mut module in Spirv::split(&Spirv(damaged).bytes()) {
                    module.specialise(1, |size| vec![1; size]);
                    assert!(module.entry_points().len() <= 1);
                }
            }
        }
    }
}
