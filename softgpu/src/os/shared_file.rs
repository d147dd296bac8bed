//! The memory behind an IPC handle: a file with no name, which another process opens through `/proc`.
//!
//! The file has whole pages of content, and then a [`Label`]. It lives while any process has it open or mapped.

use std::ffi::c_char;
use std::fs::{self, File, Metadata};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use level_zero_api::ze;

use super::mapping::{Access, Mapping, map, page_size};
use crate::refusal::{Refusal, Result, ensure, invalid, refuse};

const MAGIC: u64 = u64::from_ne_bytes(*b"softgpu1");
const LABEL_SIZE: u64 = 32;
const FOREIGN: Refusal = invalid("the IPC handle is not one of this driver, or of another kind");
const GONE: Refusal =
    invalid("the IPC handle's object is gone, or its process is of another user or PID namespace");
const NO_ROOM: Refusal = refuse(
    ze::Result::ERROR_OUT_OF_HOST_MEMORY,
    "the process has no file descriptor or no memory left for IPC",
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Memory = 1,
    EventPool,
    Event,
}

/// What a process must know of the content to open it.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub(crate) content: Content,
    pub(crate) size: usize,
    /// The type of the memory, or the flags of the pool or the event.
    pub(crate) flags: u32,
}

/// The 64 bytes that a program passes to another process.
///
/// As on Intel's driver, the descriptor comes first. MPI libraries send it through a socket, and put their copy there.
#[derive(Clone, Copy)]
pub(crate) struct IpcHandle {
    descriptor: u64,
    process: u64,
    /// The file's device and inode, since a descriptor's number is soon reused.
    identity: [u64; 2],
}

fn identity(metadata: &Metadata) -> [u64; 2] {
    [metadata.dev(), metadata.ino()]
}

impl IpcHandle {
    /// The handle of a descriptor of this process.
    pub(crate) fn of_descriptor(descriptor: u64) -> Result<Self> {
        let metadata = fs::metadata(format!("/proc/self/fd/{descriptor}"));
        let metadata = metadata.map_err(|_| invalid("the file descriptor is not open"))?;
        Ok(Self {
            descriptor,
            process: std::process::id().into(),
            identity: identity(&metadata),
        })
    }

    pub(crate) fn descriptor(self) -> u64 {
        self.descriptor
    }

    pub(crate) fn from_bytes(bytes: [c_char; 64]) -> Result<Self> {
        let bytes = bytes.map(|byte| byte as u8);
        let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        ensure(word(4) == MAGIC, FOREIGN)?;
        Ok(Self {
            descriptor: word(0),
            process: word(1),
            identity: [word(2), word(3)],
        })
    }

    pub(crate) fn bytes(self) -> [c_char; 64] {
        let [device, inode] = self.identity;
        let words = [self.descriptor, self.process, device, inode, MAGIC, 0, 0, 0];
        let words = words.map(u64::to_ne_bytes);
        std::array::from_fn(|index| words.as_flattened()[index] as c_char)
    }
}

pub(crate) struct SharedFile {
    file: File,
    label: Label,
    identity: [u64; 2],
}

impl SharedFile {
    /// Its content starts as zeros.
    pub(crate) fn create(label: Label) -> Result<Self> {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        // SAFETY: the name is a string.
        let descriptor = unsafe { libc::memfd_create(c"softgpu".as_ptr(), flags) };
        ensure(descriptor >= 0, NO_ROOM)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        let words = [
            MAGIC,
            label.content as u64,
            label.size as u64,
            label.flags.into(),
        ];
        let end = label.size.next_multiple_of(page_size()) as u64;
        let written = file.write_all_at(words.map(u64::to_ne_bytes).as_flattened(), end);
        let metadata = written
            .and_then(|()| file.metadata())
            .map_err(|_| NO_ROOM)?;
        // SAFETY: it touches no memory. No process can now take away pages that another has mapped.
        unsafe {
            libc::fcntl(
                descriptor,
                libc::F_ADD_SEALS,
                libc::F_SEAL_SHRINK | libc::F_SEAL_GROW,
            )
        };
        Ok(Self {
            file,
            label,
            identity: identity(&metadata),
        })
    }

    pub(crate) fn open(handle: IpcHandle, content: Content) -> Result<Self> {
        let is_wanted = |it: &Metadata| it.is_file() && identity(it) == handle.identity;
        // Looking first keeps a stale handle from opening a pipe or a device.
        let path = ["self".to_owned(), handle.process.to_string()]
            .map(|process| format!("/proc/{process}/fd/{}", handle.descriptor))
            .into_iter()
            .find(|path| fs::metadata(path).is_ok_and(|it| is_wanted(&it)));
        let file = File::options()
            .read(true)
            .write(true)
            .open(path.ok_or(GONE)?);
        let file = file.map_err(|_| GONE)?;
        let metadata = file.metadata().ok().filter(is_wanted).ok_or(GONE)?;

        let mut words = [[0; 8]; 4];
        let end = metadata.len().saturating_sub(LABEL_SIZE);
        let read = file.read_exact_at(words.as_flattened_mut(), end);
        let [magic, found, size, flags] = words.map(u64::from_ne_bytes);
        let is_ours = read.is_ok() && magic == MAGIC && (1..=end).contains(&size);
        ensure(is_ours && found == content as u64, FOREIGN)?;
        let (size, flags) = (size as usize, flags as u32);
        Ok(Self {
            file,
            label: Label {
                content,
                size,
                flags,
            },
            identity: handle.identity,
        })
    }

    pub(crate) fn label(&self) -> Label {
        self.label
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    pub(crate) fn handle(&self) -> IpcHandle {
        IpcHandle {
            descriptor: self.file.as_raw_fd() as u64,
            process: std::process::id().into(),
            identity: self.identity,
        }
    }

    pub(crate) fn map(&self) -> Result<Mapping> {
        Mapping::of_file(&self.file, self.label.size).ok_or(NO_ROOM)
    }

    /// Moves the pages at `start` into the file, and maps the file in their place.
    ///
    /// # Safety
    ///
    /// The caller must own the whole pages of the label's size there, and nothing may write to them meanwhile.
    pub(crate) unsafe fn take_over(&self, start: usize) -> Result {
        let zeros = vec![0_u8; page_size()];
        for offset in (0..self.label.size).step_by(zeros.len()) {
            let page = std::ptr::with_exposed_provenance::<libc::c_void>(start + offset);
            // SAFETY: the caller's promise. The C library reads the page, which may never have been written.
            let is_stored = unsafe {
                // A page that was never touched is to take no memory in the file either.
                libc::memcmp(page, zeros.as_ptr().cast(), zeros.len()) == 0
                    || libc::pwrite(
                        self.file.as_raw_fd(),
                        page,
                        zeros.len(),
                        offset as libc::off_t,
                    ) == zeros.len() as isize
            };
            ensure(is_stored, NO_ROOM)?;
        }
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the caller's promise.
        let mapped = unsafe {
            map(
                start,
                self.label.size,
                Access::ReadWrite,
                flags,
                Some(&self.file),
            )
        };
        ensure(mapped.is_some(), NO_ROOM)
    }
}
