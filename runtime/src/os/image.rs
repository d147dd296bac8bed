//! An image is a program or a library as the dynamic linker has mapped it into this process.
//!
//! Images are read in memory, since their files may be gone and the process may have no free descriptor.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Phdr as Segment, Elf32_Sym as Symbol};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Phdr as Segment, Elf64_Sym as Symbol};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_STRSZ: usize = 10;
const DT_SONAME: usize = 14;
const DT_PLTREL: usize = 20;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// A relocation with an addend.
#[repr(C)]
struct Relocation {
    offset: usize,
    info: usize,
    addend: usize,
}

/// A loaded program or library.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    /// What is added to an address in the file.
    bias: usize,
    path: &'a CStr,
    segments: &'a [Segment],
    /// How many images the process had ever loaded when this one was visited.
    loads: usize,
}

impl<'a> Image<'a> {
    /// Visits every image. The list is locked meanwhile, so `visit` must not call the dynamic linker.
    pub fn each(mut visit: impl FnMut(Image<'_>)) {
        type Visit<'v> = &'v mut dyn FnMut(Image<'_>);
        unsafe extern "C" fn step(
            info: *mut libc::dl_phdr_info,
            _: usize,
            to: *mut c_void,
        ) -> c_int {
            // SAFETY: the linker describes an image that it keeps for this call, and `to` is from below.
            unsafe {
                let info = &*info;
                if !info.dlpi_name.is_null() && !info.dlpi_phdr.is_null() {
                    let image = Image {
                        bias: info.dlpi_addr as usize,
                        path: CStr::from_ptr(info.dlpi_name),
                        loads: info.dlpi_adds as usize,
                        segments: std::slice::from_raw_parts(
                            info.dlpi_phdr,
                            info.dlpi_phnum.into(),
                        ),
                    };
                    super::catch_panic(|| (*to.cast::<Visit<'_>>())(image));
                }
            }
            0
        }
        let mut visit: Visit<'_> = &mut visit;
        // SAFETY: `step` fits its argument.
        unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    }

    /// Visits at least the images that are new since the last call with this counter, as in [`each`](Self::each).
    pub fn each_new(seen: &AtomicUsize, mut visit: impl FnMut(Image<'_>)) {
        let (mut count, mut loads) = (0_usize, 0);
        Self::each(|image| (count, loads) = (count + 1, image.loads));
        let new = loads.saturating_sub(seen.fetch_max(loads, Relaxed));
        if new == 0 {
            return;
        }
        // The linker adds images at the end of its list.
        let mut old = count.saturating_sub(new);
        Self::each(|image| match old {
            0 => visit(image),
            _ => old -= 1,
        });
    }

    /// What `read` gives for the image that holds this address. It runs as in [`each`](Self::each).
    pub fn at<T>(address: usize, mut read: impl FnMut(Image<'_>) -> T) -> Option<T> {
        let mut found = None;
        Self::each(|image| {
            if image.contains(address) {
                found = Some(read(image));
            }
        });
        found
    }

    /// The path by which it was opened. The program's is empty.
    pub fn path(self) -> &'a CStr {
        self.path
    }

    /// An address inside it, which tells it from every other image that is loaded.
    pub fn address(self) -> usize {
        let first = self.of_kind(libc::PT_LOAD).next();
        first.map_or(0, |segment| self.range(segment).start)
    }

    /// What is added to an address in its file.
    pub fn bias(self) -> usize {
        self.bias
    }

    /// The addresses of each of its segments of one kind, such as `PT_LOAD`.
    pub fn segments(self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.of_kind(kind).map(move |it| self.range(it))
    }

    /// How many images the process has ever loaded, and how many it has unloaded.
    pub fn changes() -> [u64; 2] {
        unsafe extern "C" fn first(
            info: *mut libc::dl_phdr_info,
            _: usize,
            to: *mut c_void,
        ) -> c_int {
            // SAFETY: the linker describes an image that it keeps for this call, and `to` is from below.
            unsafe { *to.cast::<[u64; 2]>() = [(*info).dlpi_adds, (*info).dlpi_subs] };
            1
        }
        let mut changes = [0; 2];
        // SAFETY: `first` fits its argument.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut changes).cast()) };
        changes
    }

    /// Whether the address is inside it.
    pub fn contains(self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    /// Its `SONAME`, or else the name of its file.
    pub fn name(self) -> &'a [u8] {
        match self.tag(DT_SONAME) {
            Some(offset) => self.strings()(offset).to_bytes(),
            None => (self.path.to_bytes().rsplit(|&byte| byte == b'/').next()).unwrap_or_default(),
        }
    }

    /// The symbols that it defines for others.
    pub fn exports(self) -> impl Iterator<Item = &'a CStr> {
        let string = self.strings();
        let defined = self.symbols().filter(|symbol| symbol.st_shndx != 0);
        defined.map(move |symbol| string(symbol.st_name as usize))
    }

    /// The symbols that it takes from others, except those that the linker will look up at their first call.
    pub fn bound_imports(self) -> impl Iterator<Item = &'a CStr> {
        let (string, symbols) = (self.strings(), self.table(DT_SYMTAB));
        let used = self.relocations().filter(|it| it.symbol() != 0);
        used.filter_map(move |relocation| {
            let symbol: Symbol = self.read(symbols?, relocation.symbol())?;
            // Until then, the slot leads back into the image.
            let target = self.read(self.bias.wrapping_add(relocation.offset), 0);
            let is_lazy = target.is_some_and(|it| self.contains(it));
            (symbol.st_shndx == 0 && !is_lazy).then(|| string(symbol.st_name as usize))
        })
    }

    /// What this image calls for the import `name`, unless the linker has yet to look that up.
    pub(crate) fn import(self, name: &CStr) -> Option<usize> {
        let target: usize = self.read(self.slots_of(name).next()?, 0)?;
        (target != 0 && !self.contains(target)).then_some(target)
    }

    /// The places where the linker puts the address of an import.
    fn slots_of(self, name: &CStr) -> impl Iterator<Item = usize> {
        let (string, symbols) = (self.strings(), self.table(DT_SYMTAB));
        let named = self.relocations().filter(move |it| {
            let symbol = symbols.and_then(|table| self.read::<Symbol>(table, it.symbol()));
            it.symbol() != 0
                && it.addend == 0
                && symbol.is_some_and(|symbol| string(symbol.st_name as usize) == name)
        });
        named.map(move |relocation| self.bias.wrapping_add(relocation.offset))
    }

    /// Has this image alone call `function` in place of the import `name`. Tells whether it now does.
    ///
    /// # Safety
    ///
    /// The image must have been relocated. `function` must have the import's type, and outlive the image.
    pub unsafe fn redirect(self, name: &CStr, function: usize) -> bool {
        let mut is_redirected = false;
        for slot in self.slots_of(name) {
            // SAFETY: the linker has put the import's address there, and the rest is the caller's promise.
            is_redirected |= unsafe { self.write(slot, &[function]) };
        }
        is_redirected
    }

    /// Has the linker ask a function for the address of the export `name`, whenever someone binds to it.
    ///
    /// `resolver` gets the export's address and gives that function. This tells whether the export has one now.
    ///
    /// # Safety
    ///
    /// No other thread may be looking the export up. The function must return the export's address or that
    /// of a function of the same type, and outlive the image.
    pub unsafe fn resolve_through(
        self,
        name: &CStr,
        resolver: impl FnOnce(usize) -> Option<extern "C" fn() -> usize>,
    ) -> bool {
        const STT_FUNC: u8 = 2;
        const STT_GNU_IFUNC: u8 = 10;
        let string = self.strings();
        let is_wanted = |it: &Symbol| it.st_shndx != 0 && string(it.st_name as usize) == name;
        let found = self.symbols().enumerate().find(|(_, it)| is_wanted(it));
        let Some(((index, mut symbol), table)) = found.zip(self.table(DT_SYMTAB)) else {
            return false;
        };
        let kind = symbol.st_info & 0xf;
        if kind != STT_FUNC {
            return kind == STT_GNU_IFUNC;
        }
        let Some(resolver) = resolver(self.bias + symbol.st_value as usize) else {
            return false;
        };
        symbol.st_info += STT_GNU_IFUNC - STT_FUNC;
        symbol.st_value = (resolver as usize).wrapping_sub(self.bias) as _;
        // SAFETY: a symbol is whole words with no padding, and the rest is the caller's promise.
        unsafe {
            let words: [usize; size_of::<Symbol>() / size_of::<usize>()] =
                std::mem::transmute(symbol);
            self.write(table + index * size_of::<Symbol>(), &words)
        }
    }

    /// Writes all the words or none, even where the image has no right to write.
    ///
    /// # Safety
    ///
    /// The words must be those of one table of the linker's, which has finished with it, and fit there.
    unsafe fn write(self, address: usize, words: &[usize]) -> bool {
        let Some(segment) = self.segment_at(address) else {
            return false;
        };
        // SAFETY: it touches no memory.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = address / size * size;
        let is_sealed = self.of_kind(libc::PT_GNU_RELRO).any(|sealed| {
            let Range { start, end } = self.range(sealed);
            (start / size..end / size).contains(&(page / size))
        });
        let mut rights = libc::PROT_READ;
        if segment.p_flags & libc::PF_X != 0 {
            rights |= libc::PROT_EXEC;
        }
        if segment.p_flags & libc::PF_W != 0 && !is_sealed {
            rights |= libc::PROT_WRITE;
        }
        let length = address + size_of_val(words) - page;
        // SAFETY: the pages are this image's private copy, lose no right, and end with those that they had.
        unsafe {
            if libc::mprotect(page as _, length, rights | libc::PROT_WRITE) != 0 {
                return false;
            }
            for (index, &word) in words.iter().enumerate() {
                AtomicUsize::from_ptr((address as *mut usize).add(index)).store(word, Release);
            }
            libc::mprotect(page as _, length, rights);
        }
        true
    }

    fn of_kind(self, kind: u32) -> impl Iterator<Item = &'a Segment> {
        self.segments.iter().filter(move |it| it.p_type == kind)
    }

    fn range(self, segment: &Segment) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    fn segment_at(self, address: usize) -> Option<&'a Segment> {
        (self.of_kind(libc::PT_LOAD)).find(|segment| self.range(segment).contains(&address))
    }

    /// The element with this index of an array, if that is inside the image.
    fn read<T: Plain>(self, array: usize, index: usize) -> Option<T> {
        let address = array.checked_add(index.checked_mul(size_of::<T>())?)?;
        let room = self.range(self.segment_at(address)?).end - address;
        // SAFETY: the bytes are mapped, and any bytes are a `T`.
        (room >= size_of::<T>()).then(|| unsafe { (address as *const T).read_unaligned() })
    }

    /// The value of an entry of the dynamic section.
    fn tag(self, wanted: usize) -> Option<usize> {
        let section = self.range(self.of_kind(libc::PT_DYNAMIC).next()?).start;
        let entries = (0..).map_while(|index| self.read::<[usize; 2]>(section, index));
        let mut entries = entries.take_while(|[tag, _]| *tag != 0);
        entries
            .find(|[tag, _]| *tag == wanted)
            .map(|[_, value]| value)
    }

    /// Where a table is. The linker adds the bias to the entry only in a writable dynamic section.
    fn table(self, tag: usize) -> Option<usize> {
        let value = self.tag(tag)?;
        let mut addresses = [value, self.bias.wrapping_add(value)].into_iter();
        addresses.find(|&address| self.contains(address))
    }

    /// Gives the string at an offset.
    fn strings(self) -> impl Fn(usize) -> &'a CStr {
        let (table, size) = self
            .table(DT_STRTAB)
            .zip(self.tag(DT_STRSZ))
            .unwrap_or_default();
        move |offset| match offset < size {
            // SAFETY: a string table ends with a NUL, as the linker has relied on.
            true => unsafe { CStr::from_ptr((table + offset) as *const c_char) },
            false => c"",
        }
    }

    fn symbols(self) -> impl Iterator<Item = Symbol> {
        let (table, count) = self
            .table(DT_SYMTAB)
            .zip(self.count_symbols())
            .unwrap_or_default();
        (0..count).map_while(move |index| self.read(table, index))
    }

    /// Only a hash table tells where the symbols end.
    fn count_symbols(self) -> Option<usize> {
        let word = |array, index| self.read::<u32>(array, index).map(|it| it as usize);
        if let Some(table) = self.table(DT_HASH) {
            return word(table, 1);
        }
        let table = self.table(DT_GNU_HASH)?;
        let (count, first) = (word(table, 0)?, word(table, 1)?);
        let buckets = table + 16 + word(table, 2)? * size_of::<usize>();
        let mut last = (0..count).map_while(|index| word(buckets, index)).max()?;
        if last < first {
            // With no export, GNU ld puts no count in the table. The relocations name every import.
            let used = self.relocations().map(|it| it.symbol() + 1);
            return used.chain([first]).max();
        }
        // The lowest bit ends a chain.
        while word(buckets, count + last - first)? & 1 == 0 {
            last += 1;
        }
        Some(last + 1)
    }

    fn relocations(self) -> impl Iterator<Item = Relocation> {
        let lazy = (self.tag(DT_PLTREL) == Some(DT_RELA)).then_some((DT_JMPREL, DT_PLTRELSZ));
        let tags = [(DT_RELA, DT_RELASZ)].into_iter().chain(lazy);
        let tables = tags.filter_map(move |(table, size)| self.table(table).zip(self.tag(size)));
        tables.flat_map(move |(table, size)| {
            (0..size / size_of::<Relocation>()).map_while(move |index| self.read(table, index))
        })
    }
}

impl Relocation {
    fn symbol(&self) -> usize {
        self.info >> if usize::BITS == 64 { 32 } else { 8 }
    }
}

/// A type of which any bytes are a value.
trait Plain {}
impl Plain for u32 {}
impl Plain for usize {}
impl Plain for [usize; 2] {}
impl Plain for Symbol {}
impl Plain for Relocation {}
