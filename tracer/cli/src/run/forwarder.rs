//! A shared library that holds nothing, and needs one other library by its path.
//!
//! It serves as a link does, since `dlsym` searches what a library needs. Unlike a link it keeps the
//! real library's `$ORIGIN`, through which conda's loaders find their C++ library.

use std::os::unix::ffi::OsStrExt;

use object::elf::{
    DT_HASH, DT_NEEDED, DT_NULL, DT_SONAME, DT_STRSZ, DT_STRTAB, DT_SYMENT, DT_SYMTAB, ET_DYN,
    PF_R, PF_W, PT_DYNAMIC, PT_GNU_STACK, PT_LOAD,
};

use crate::elf::Elf;

const HEADER: u16 = 64;
const SEGMENT: u16 = 56;
const SYMBOL: u64 = 24;
// Where the parts are, in the file and in memory.
const DYNAMIC: u64 = HEADER as u64 + 3 * SEGMENT as u64;
const SYMBOLS: u64 = DYNAMIC + 8 * 16;
const HASH: u64 = SYMBOLS + SYMBOL;
const STRINGS: u64 = HASH + 16;

/// The file's bytes. Once it is loaded, it also answers to `name`, if there is one.
pub(super) fn to(target: &Elf, name: Option<&str>) -> Vec<u8> {
    let (path, alias) = (target.path.as_os_str().as_bytes(), name.unwrap_or(""));
    let strings = [b"\0", path, b"\0", alias.as_bytes(), b"\0"].concat();

    // The class, the machine and its flags are the target's.
    let mut file = target.bytes()[..HEADER.into()].to_vec();
    file[16..18].copy_from_slice(&ET_DYN.to_ne_bytes());
    file[24..48].copy_from_slice([0, HEADER.into(), 0].map(u64::to_ne_bytes).as_flattened());
    let sizes = [HEADER, SEGMENT, 3, 0, 0, 0].map(u16::to_ne_bytes);
    file[52..].copy_from_slice(sizes.as_flattened());

    for (kind, start, size, alignment) in [
        (PT_LOAD, 0, STRINGS + strings.len() as u64, 1 << 16),
        (PT_DYNAMIC, DYNAMIC, SYMBOLS - DYNAMIC, 8),
        // Without it, loading the file would make the program's stack executable.
        (PT_GNU_STACK, 0, 0, 16),
    ] {
        file.extend([kind, PF_R | PF_W].map(u32::to_ne_bytes).as_flattened());
        let words = [start, start, start, size, size, alignment];
        file.extend(words.map(u64::to_ne_bytes).as_flattened());
    }
    for (tag, value) in [
        (DT_NEEDED, 1),
        (DT_STRTAB, STRINGS),
        (DT_STRSZ, strings.len() as u64),
        (DT_SYMTAB, SYMBOLS),
        (DT_SYMENT, SYMBOL),
        (DT_HASH, HASH),
        name.map_or((DT_NULL, 0), |_| (DT_SONAME, path.len() as u64 + 2)),
        (DT_NULL, 0),
    ] {
        file.extend([tag.into(), value].map(u64::to_ne_bytes).as_flattened());
    }
    // The null symbol, and a hash table with one empty bucket.
    file.extend([0; SYMBOL as usize]);
    file.extend([1, 1, 0, 0].map(u32::to_ne_bytes).as_flattened());
    file.extend(strings);
    file
}
