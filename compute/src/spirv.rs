//! Whether SPIR-V is whole. Intel's compiler crashes or ends the process on a file that was cut short.
//!
//! This is no validator: it reads only the lengths of instructions, and which functions are defined.

use std::collections::HashSet;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

const OP_ENTRY_POINT: u16 = 15;
const OP_FUNCTION: u16 = 54;
const OP_FUNCTION_END: u16 = 56;
const OP_FUNCTION_CALL: u16 = 57;

pub(crate) fn is_spirv(code: &[u8]) -> bool {
    code.starts_with(&MAGIC.to_le_bytes()) || code.starts_with(&MAGIC.to_be_bytes())
}

/// The error completes a sentence about the module.
pub(crate) fn check_whole(code: &[u8]) -> Result<(), String> {
    let decode = match code.starts_with(&MAGIC.to_be_bytes()) {
        true => u32::from_be_bytes,
        false => u32::from_le_bytes,
    };
    let (words, stray_bytes) = code.as_chunks();
    let words: Vec<u32> = words.iter().copied().map(decode).collect();
    if words.len() < HEADER_WORDS {
        return Err("ends within its header".to_owned());
    }
    if !stray_bytes.is_empty() {
        return Err("ends within a word".to_owned());
    }

    let (mut used, mut defined, mut open_function) = (Vec::new(), HashSet::new(), None);
    let mut index = HEADER_WORDS;
    while let Some(&first) = words.get(index) {
        let (opcode, len) = (first as u16, (first >> 16) as usize);
        let Some([_, operands @ ..]) = words.get(index..index + len) else {
            return Err(format!("has no whole instruction at byte {}", index * 4));
        };
        match (opcode, operands) {
            (OP_ENTRY_POINT, &[_, id, ..]) | (OP_FUNCTION_CALL, &[_, _, id, ..]) => used.push(id),
            (OP_FUNCTION, &[_, id, ..]) => open_function = Some(id),
            (OP_FUNCTION_END, _) => defined.extend(open_function.take()),
            _ => {}
        }
        index += len;
    }
    match open_function.or_else(|| used.into_iter().find(|id| !defined.contains(id))) {
        Some(id) => Err(format!("lacks all or part of the function %{id}")),
        None => Ok(()),
    }
}
