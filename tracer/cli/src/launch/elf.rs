//! What a program or a shared library tells the dynamic linker.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, SectionTable, Sym};

type Header = FileHeader64<NativeEndian>;

/// A 64-bit ELF file with this machine's byte order.
pub(crate) struct Elf {
    /// As the dynamic linker would name it: absolute, with its links kept.
    pub(crate) path: PathBuf,
    bytes: Mmap,
}

impl Elf {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            // Opening a pipe would wait for a writer.
            ensure!(path.metadata()?.is_file(), "it is not a file");
            // SAFETY: like the dynamic linker, this relies on no one changing a library in place.
            let bytes = unsafe { Mmap::map(&File::open(path)?) }?;
            let header = Header::parse(&*bytes).and_then(Header::endian);
            ensure!(header.is_ok(), "it is not a 64-bit ELF file");
            let path = std::path::absolute(path)?;
            Ok(Self { path, bytes })
        };
        open().with_context(|| format!("cannot read {path:?}"))
    }

    pub(crate) fn header(&self) -> Result<&Header> {
        Ok(Header::parse(self.bytes())?)
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What `$ORIGIN` means in it.
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn sections(&self) -> Option<SectionTable<'_, Header>> {
        let header = Header::parse(self.bytes()).ok()?;
        header.sections(NativeEndian, self.bytes()).ok()
    }

    /// The strings of the dynamic section that have this tag.
    fn dynamic(&self, tag: u32) -> Vec<&[u8]> {
        let read = || {
            let sections = self.sections()?;
            let (entries, link) = sections.dynamic(NativeEndian, self.bytes()).ok()??;
            let strings = sections.strings(NativeEndian, self.bytes(), link).ok()?;
            let entries = entries.iter();
            let entries = entries.filter(|it| it.tag32(NativeEndian) == Some(tag));
            entries
                .map(|it| it.string(NativeEndian, strings).ok())
                .collect::<Option<Vec<_>>>()
        };
        read().unwrap_or_default()
    }

    /// The folders that are searched before `LD_LIBRARY_PATH`, for it and for all that it loads.
    pub(crate) fn rpath(&self) -> Vec<PathBuf> {
        match self.runpath().is_empty() {
            true => self.folders(elf::DT_RPATH),
            false => Vec::new(),
        }
    }

    /// The folders that are searched after `LD_LIBRARY_PATH`, for it alone.
    pub(crate) fn runpath(&self) -> Vec<PathBuf> {
        self.folders(elf::DT_RUNPATH)
    }

    fn folders(&self, tag: u32) -> Vec<PathBuf> {
        let expand = |folder: &[u8]| {
            let rest = folder.strip_prefix(b"$ORIGIN");
            OsString::from_vec(match rest.or(folder.strip_prefix(b"${ORIGIN}")) {
                Some(rest) => [self.folder().as_os_str().as_bytes(), rest].concat(),
                None => folder.to_vec(),
            })
        };
        let lists = self.dynamic(tag).into_iter();
        let folders = lists.flat_map(|list| list.split(|&byte| byte == b':'));
        folders.map(expand).map(PathBuf::from).collect()
    }

    /// The symbols that it defines for others.
    pub(crate) fn exports(&self) -> Vec<&str> {
        self.symbols(false).unwrap_or_default()
    }

    /// The symbols that it cannot do without.
    pub(crate) fn imports(&self) -> Vec<&str> {
        self.symbols(true).unwrap_or_default()
    }

    fn symbols(&self, undefined: bool) -> Option<Vec<&str>> {
        let sections = self.sections()?;
        let table = sections.symbols(NativeEndian, self.bytes(), elf::SHT_DYNSYM);
        let table = table.ok()?;
        let names = table
            .iter()
            .filter(|it| it.is_undefined(NativeEndian) == undefined)
            .filter(|it| !(undefined && it.is_weak()))
            .filter_map(|it| str::from_utf8(table.symbol_name(NativeEndian, it).ok()?).ok());
        Some(names.collect())
    }
}
