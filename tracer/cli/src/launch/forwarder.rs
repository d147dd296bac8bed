//! A shared library that holds nothing, and needs one other library by its path.
//!
//! It serves as a link does, since `dlsym` searches what a library needs. Unlike a link it keeps the
//! real library's `$ORIGIN`, through which conda's loaders find their C++ library.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, NativeEndian, elf};

use super::elf::Elf;

/// The file's bytes. Once it is loaded, it also answers to `name`, if there is one.
pub(super) fn to(target: &Elf, name: Option<&str>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = Writer::new(Endianness::default(), true, &mut bytes);
    let path = target.path.as_os_str().as_bytes();
    let mut names = vec![(elf::DT_NEEDED, file.add_dynamic_string(path))];
    names.extend(name.map(|name| (elf::DT_SONAME, file.add_dynamic_string(name.as_bytes()))));

    // Each part has the same offset in the file and in memory.
    file.reserve_file_header();
    file.reserve_program_headers(3);
    file.reserve_null_dynamic_symbol_index();
    let (symbols, hash, strings) = (
        file.reserve_dynsym(),
        file.reserve_hash(1, 1),
        file.reserve_dynstr(),
    );
    let numbers = [
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, size_of::<elf::Sym64<NativeEndian>>()),
        (elf::DT_HASH, hash),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, file.dynstr_len()),
        (elf::DT_NULL, 0),
    ];
    let dynamic = file.reserve_dynamic(names.len() + numbers.len()) as u64;
    let end = file.reserved_len() as u64;

    let header = target.header()?;
    file.write_file_header(&FileHeader {
        os_abi: header.e_ident.os_abi,
        abi_version: header.e_ident.abi_version,
        e_type: elf::ET_DYN,
        e_machine: header.e_machine.get(NativeEndian),
        e_entry: 0,
        e_flags: header.e_flags.get(NativeEndian),
    })?;
    file.write_align_program_headers();
    for (p_type, start, size, p_align) in [
        (elf::PT_LOAD, 0, end, 1 << 16),
        (elf::PT_DYNAMIC, dynamic, end - dynamic, 8),
        // Without it, loading the file would make the program's stack executable.
        (elf::PT_GNU_STACK, 0, 0, 16),
    ] {
        file.write_program_header(&ProgramHeader {
            p_type,
            p_flags: elf::PF_R | elf::PF_W,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: size,
            p_memsz: size,
            p_align,
        });
    }
    file.write_null_dynamic_symbol();
    file.write_hash(1, 1, |_| None);
    file.write_dynstr();
    file.write_align_dynamic();
    for (tag, name) in names {
        file.write_dynamic_string(tag, name);
    }
    for (tag, number) in numbers {
        file.write_dynamic(tag, number as u64);
    }
    Ok(bytes)
}
