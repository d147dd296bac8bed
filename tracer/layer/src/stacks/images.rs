//! The program and the libraries that are loaded, with what it takes to unwind them and to find their files.

use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use framehop::ExplicitModuleSectionInfo;
use level_zero::__linker::Image;
use zetrace_format::Module;

/// The tables of an image are mapped only while it is loaded. [`Unwinder`](super::Unwinder) sees to that.
pub(super) type Tables = framehop::Module<&'static [u8]>;

pub(super) struct LoadedImage {
    addresses: Range<usize>,
    /// The end of its first segment.
    first_end: usize,
    bias: usize,
    path: PathBuf,
    build_id: Vec<u8>,
}

/// The bytes from `start` to the end of its loaded segment.
///
/// # Safety
///
/// The result must not be read once the image has been unloaded.
unsafe fn rest_of_segment(image: Image<'_>, start: usize) -> Option<&'static [u8]> {
    let segment = image
        .segments(libc::PT_LOAD)
        .find(|it| it.contains(&start))?;
    let first = std::ptr::with_exposed_provenance(start);
    // SAFETY: the segment is mapped, and one that holds notes or unwinding tables is readable.
    Some(unsafe { std::slice::from_raw_parts(first, segment.end - start) })
}

impl LoadedImage {
    pub(super) fn new(image: Image<'_>) -> Option<Self> {
        let (first, last) = (
            image.segments(libc::PT_LOAD).next()?,
            image.segments(libc::PT_LOAD).last()?,
        );
        let build_id = image.segments(libc::PT_NOTE).find_map(|notes| {
            // SAFETY: the bytes are copied while the image is being visited.
            build_id(unsafe { rest_of_segment(image, notes.start) }?.get(..notes.len())?)
        });
        Some(Self {
            addresses: first.start..last.end,
            first_end: first.end,
            bias: image.bias(),
            path: OsStr::from_bytes(image.path().to_bytes()).into(),
            build_id: build_id.unwrap_or_default().to_vec(),
        })
    }

    pub(super) fn addresses(&self) -> &Range<usize> {
        &self.addresses
    }

    pub(super) fn address_in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias as u64)
    }

    pub(super) fn module(&self) -> Module {
        let path = match &self.path {
            path if path.as_os_str().is_empty() => program(),
            path if path.is_absolute() => path.clone(),
            // The program may have changed its working folder since it opened the file.
            path => {
                let (start, end) = (
                    self.addresses.start & !4095,
                    self.first_end.next_multiple_of(4096),
                );
                std::fs::read_link(format!("/proc/self/map_files/{start:x}-{end:x}"))
                    .unwrap_or(path.clone())
            }
        };
        Module {
            path: std::path::absolute(&path).unwrap_or(path),
            build_id: self.build_id.clone(),
        }
    }

    /// # Safety
    ///
    /// `image` must be this one. The result must not be used for an address once that has been unloaded.
    pub(super) unsafe fn tables(&self, image: Image<'_>) -> Option<Tables> {
        /// The version of `.eh_frame_hdr`, and the encoding of a signed 32-bit offset from the pointer's own place.
        const START: [u8; 2] = [1, 0x1b];
        let header = image.segments(libc::PT_GNU_EH_FRAME).next()?;
        // SAFETY: the caller's promise.
        let index = unsafe { rest_of_segment(image, header.start) }?.get(..header.len())?;
        let offset = index
            .starts_with(&START)
            .then_some(index)?
            .get(4..)?
            .first_chunk()?;
        let start = (header.start + 4).checked_add_signed(i32::from_ne_bytes(*offset) as isize)?;
        // SAFETY: as above.
        let frames = unsafe { rest_of_segment(image, start) }?;
        let in_file = |it: Range<usize>| {
            self.address_in_file(it.start as u64)..self.address_in_file(it.end as u64)
        };
        let sections = ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(in_file(header)),
            eh_frame_hdr: Some(index),
            eh_frame_svma: Some(in_file(start..start + frames.len())),
            eh_frame: Some(frames),
            ..Default::default()
        };
        let addresses = self.addresses.start as u64..self.addresses.end as u64;
        Some(Tables::new(
            String::new(),
            addresses,
            self.bias as u64,
            sections,
        ))
    }
}

/// The program's own file.
fn program() -> PathBuf {
    // SAFETY: it touches no memory of ours, and `AT_EXECFN` is null or a string that stays.
    unsafe {
        let name = std::ptr::with_exposed_provenance::<libc::c_char>(libc::getauxval(
            libc::AT_EXECFN,
        ) as usize);
        // If the dynamic linker was started by hand, the kernel takes that for the program.
        if libc::getauxval(libc::AT_BASE) == 0 && !name.is_null() {
            return OsStr::from_bytes(CStr::from_ptr(name).to_bytes()).into();
        }
    }
    std::fs::read_link("/proc/thread-self/exe").unwrap_or_default()
}

/// Finds the GNU build id among ELF notes.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let header = notes.split_off(..12)?.as_chunks().0;
        let [name, content, kind] = [0, 1, 2].map(|it| u32::from_ne_bytes(header[it]) as usize);
        let name = notes.split_off(..name.next_multiple_of(4))?;
        let padded = notes.split_off(..content.next_multiple_of(4))?;
        if name == b"GNU\0" && kind == NT_GNU_BUILD_ID {
            return Some(&padded[..content]);
        }
    }
}
