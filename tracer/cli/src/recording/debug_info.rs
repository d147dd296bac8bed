//! Reading the names of addresses from an ELF file's debug information and symbols.

use std::fs::File;
use std::path::Path;

use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian, SectionId};
use anyhow::{Result, ensure};
use memmap2::Mmap;
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};
use zetrace_format::{Module, Symbol, Symbols};

use crate::text;

fn map(path: &Path) -> Result<Mmap> {
    // A recording can name any path, and opening a pipe would never return.
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    // SAFETY: a program or a library is replaced by a new file, and not changed in place.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}

/// Names these addresses of a module, from the file at its path.
pub(super) fn look_up(module: &Module, addresses: impl Iterator<Item = u64>) -> Result<Symbols> {
    let bytes = map(&module.path)?;
    let file = object::File::parse(&*bytes)?;
    ensure!(
        file.build_id()?.unwrap_or_default() == module.build_id,
        "it has been rebuilt since the recording"
    );
    // Distributions install the debug information of a stripped file under its build id.
    let id: String = module
        .build_id
        .iter()
        .map(|it| format!("{it:02x}"))
        .collect();
    let apart = id.split_at_checked(2).and_then(|(folder, name)| {
        map(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug").as_ref()).ok()
    });
    let apart = apart.as_deref().and_then(|it| object::File::parse(it).ok());
    let with_debug_info = apart.as_ref().unwrap_or(&file);

    let section = |id: SectionId| {
        let data = with_debug_info
            .section_by_name(id.name())
            .and_then(|it| it.compressed_data().ok());
        let plain = data.filter(|it| it.format == CompressionFormat::None);
        anyhow::Ok(EndianSlice::new(
            plain.map_or(&[][..], |it| it.data),
            NativeEndian,
        ))
    };
    let context = addr2line::Context::from_dwarf(Dwarf::load(section)?).ok();

    let all = with_debug_info.symbols().chain(file.dynamic_symbols());
    let mut functions =
        Vec::from_iter(all.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0));
    functions.sort_by_key(ObjectSymbol::address);
    let function_at = |address: u64| {
        let below = functions[..functions.partition_point(|it| it.address() <= address)].last()?;
        below
            .name()
            .ok()
            .filter(|_| address - below.address() < below.size())
    };

    let mut symbols = Symbols::new(module);
    for address in addresses {
        let mut found = Vec::new();
        let frames = context
            .as_ref()
            .map(|it| it.find_frames(address).skip_all_loads());
        if let Some(Ok(mut frames)) = frames {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.as_ref().and_then(|it| it.raw_name().ok());
                found.push(Symbol {
                    function: function.map(|it| text::demangled(&it).into_owned()),
                    file: frame
                        .location
                        .as_ref()
                        .and_then(|it| it.file)
                        .map(Into::into),
                    line: frame.location.and_then(|it| it.line),
                });
            }
        }
        if found.is_empty() {
            found.push(Symbol::default());
        }
        if let Some(outermost) = found.last_mut().filter(|it| it.function.is_none()) {
            outermost.function = function_at(address).map(|it| text::demangled(it).into_owned());
        }
        symbols.addresses.insert(address, found);
    }
    Ok(symbols)
}
