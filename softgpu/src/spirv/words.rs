//! SPIR-V's encoding, and those of its numbers that the driver needs.

use std::ffi::{CStr, CString};

pub(super) const MAGIC: u32 = 0x0723_0203;
pub(super) const HEADER_WORDS: usize = 5;

pub(super) const OP_ENTRY_POINT: u32 = 15;
pub(super) const OP_EXECUTION_MODE: u32 = 16;
pub(super) const OP_CAPABILITY: u32 = 17;
pub(super) const OP_TYPE_BOOL: u32 = 20;
pub(super) const OP_TYPE_INT: u32 = 21;
pub(super) const OP_TYPE_FLOAT: u32 = 22;
pub(super) const OP_TYPE_VECTOR: u32 = 23;
pub(super) const OP_TYPE_ARRAY: u32 = 28;
pub(super) const OP_TYPE_STRUCT: u32 = 30;
pub(super) const OP_TYPE_POINTER: u32 = 32;
pub(super) const OP_TYPE_FORWARD_POINTER: u32 = 39;
pub(super) const OP_CONSTANT: u32 = 43;
pub(super) const OP_SPEC_CONSTANT_TRUE: u32 = 48;
pub(super) const OP_SPEC_CONSTANT_FALSE: u32 = 49;
pub(super) const OP_SPEC_CONSTANT: u32 = 50;
pub(super) const OP_FUNCTION: u32 = 54;
pub(super) const OP_FUNCTION_PARAMETER: u32 = 55;
pub(super) const OP_FUNCTION_END: u32 = 56;
pub(super) const OP_VARIABLE: u32 = 59;
pub(super) const OP_DECORATE: u32 = 71;
pub(super) const OP_GROUP_DECORATE: u32 = 74;

pub(super) const SPEC_ID: u32 = 1;
pub(super) const C_PACKED: u32 = 10;
pub(super) const PARAMETER_ATTRIBUTE: u32 = 38;
pub(super) const BY_VALUE: u32 = 2;
pub(super) const LINKAGE: u32 = 41;
pub(super) const EXPORT: u32 = 0;
pub(super) const IMPORT: u32 = 1;
pub(super) const REFERENCED_INDIRECTLY: u32 = 5602;
pub(super) const FUNCTION_POINTERS: u32 = 5603;
pub(super) const INDIRECT_REFERENCES: u32 = 5604;
pub(super) const WORKGROUP_STORAGE: u32 = 4;
pub(super) const GLOBAL_STORAGE: u32 = 5;
pub(super) const LOCAL_SIZE: u32 = 17;
pub(super) const LOCAL_SIZE_HINT: u32 = 18;
pub(super) const SUBGROUP_SIZE: u32 = 35;

/// Whether no kernel can have this opcode. Those of extensions are not checked one by one.
pub(super) fn is_bad_opcode(opcode: u32) -> bool {
    const UNASSIGNED: [u32; 27] = [
        9, 13, 18, 40, 47, 53, 58, 76, 85, 108, 125, 153, 192, 193, 206, 216, 217, 222, 223, 226,
        243, 244, 258, 272, 273, 289, 290,
    ];
    let is_for_graphics = matches!(opcode, 207..=215 | 218..=221 | 252);
    is_for_graphics
        || matches!(opcode, 367..=399 | 404..4096 | 8192..)
        || UNASSIGNED.contains(&opcode)
}

/// The position, the opcode and the operands of each instruction, up to the first that is damaged.
pub(super) fn instructions(module: &[u32]) -> impl Iterator<Item = (usize, u32, &[u32])> {
    let mut next = HEADER_WORDS;
    std::iter::from_fn(move || {
        let (at, first) = (next, *module.get(next)?);
        let operands = module.get(at + 1..at + (first as usize >> 16))?;
        next = at + 1 + operands.len();
        Some((at, first & 0xffff, operands))
    })
}

pub(super) fn string(words: &[u32]) -> Option<CString> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    CStr::from_bytes_until_nul(&bytes).ok().map(CStr::to_owned)
}
