//! The names and argument sizes of a SPIR-V module's kernels. Nothing else of it is read.

use std::collections::HashMap;
use std::ffi::{CStr, CString};

const MAGIC: u32 = 0x0723_0203;
const WORKGROUP_STORAGE: u32 = 4;

/// A kernel's name, and the size of each argument. Zero means that any size will do.
pub(crate) type EntryPoint = (CString, Vec<u32>);

/// The kernels that can be made out. Anything that is not SPIR-V has none.
pub(crate) fn entry_points(module: &[u8]) -> Vec<EntryPoint> {
    let words: Vec<u32> = module
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .collect();
    let [MAGIC, _, _, _, _, rest @ ..] = &words[..] else {
        return Vec::new();
    };
    let (mut rest, mut kernels) = (rest, Vec::new());
    let (mut sizes, mut parameters) = (HashMap::<u32, u32>::new(), HashMap::<u32, Vec<u32>>::new());
    let (mut function, mut by_value) = (0, Vec::new());
    while let Some(([first, operands @ ..], after)) = rest
        .first()
        .and_then(|first| rest.split_at_checked(*first as usize >> 16))
    {
        let size = |ty| sizes.get(ty).copied().unwrap_or(0);
        match (first & 0xffff, operands) {
            // OpEntryPoint
            (15, [_, id, name @ ..]) => {
                let bytes: Vec<u8> = name.iter().flat_map(|word| word.to_le_bytes()).collect();
                kernels
                    .extend(CStr::from_bytes_until_nul(&bytes).map(|name| (name.to_owned(), *id)));
            }
            // OpTypeInt and OpTypeFloat
            (21 | 22, [id, bits, ..]) => _ = sizes.insert(*id, bits / 8),
            // OpTypeVector
            (23, [id, element, count @ ..=16]) => {
                _ = sizes.insert(*id, size(element).saturating_mul(count.next_power_of_two()))
            }
            // OpTypePointer
            (32, [id, storage, _]) if *storage != WORKGROUP_STORAGE => _ = sizes.insert(*id, 8),
            // OpDecorate with FuncParamAttr ByVal: a struct that only looks like a pointer.
            (71, [id, 38, 2]) => by_value.push(*id),
            // OpFunction
            (54, [_, id, ..]) => {
                function = *id;
                by_value.sort_unstable();
            }
            // OpFunctionParameter
            (55, [ty, id]) => {
                let size = if by_value.binary_search(id).is_ok() {
                    0
                } else {
                    size(ty)
                };
                parameters.entry(function).or_default().push(size);
            }
            _ => {}
        }
        rest = after;
    }
    kernels
        .into_iter()
        .map(|(name, id)| (name, parameters.get(&id).cloned().unwrap_or_default()))
        .collect()
}
