//! Using files and memory inside someone else's process, without that process noticing.

mod descriptors;
mod mapping;
mod signals;
mod slots;

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::OFlags;

pub(crate) use descriptors::{OpenFile, with_own_descriptors};
pub(crate) use mapping::{Mapping, faults};
pub use signals::{uninterrupted, unnoticed};
pub use slots::{Slot, Slots};

pub(crate) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Reads the start of a file into `buffer`, and gives its length.
pub fn read_start(path: &CStr, buffer: &mut [u8]) -> io::Result<usize> {
    with_own_descriptors(|| {
        let file = OpenFile::new(path, OFlags::RDONLY)?;
        Ok(rustix::io::read(file.fd(), buffer)?)
    })
}

/// Copies a file to a new one for its owner alone, or leaves none.
pub fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let size = from.metadata()?.len();
    check_file_size(size)?;
    let (from, to) = (c_path(from)?, c_path(to)?);
    let map = with_own_descriptors(|| {
        let file = OpenFile::new(&from, OFlags::RDONLY)?;
        let mut options = memmap2::MmapOptions::new();
        // SAFETY: only the kernel reads the bytes, so a change to the file can only fail the write.
        unsafe { options.len(size as usize).map(file.fd()) }
    })?;
    with_own_descriptors(|| create_file(&to, &map).map(drop))
}

/// Makes a file with this content for its owner alone, or leaves none. Call it in [`with_own_descriptors`].
pub(crate) fn create_file(path: &CStr, bytes: &[u8]) -> io::Result<OpenFile> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
    let file = OpenFile::new(path, flags)?;
    write_at(file.fd(), bytes, 0).inspect_err(|_| _ = rustix::fs::unlink(path))?;
    Ok(file)
}

pub(crate) fn write_at(file: &OwnedFd, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = rustix::io::pwrite(file, bytes, offset)?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        (bytes, offset) = (&bytes[written..], offset + written as u64);
    }
    Ok(())
}

/// Writing past `RLIMIT_FSIZE` would kill the program with a signal.
pub(crate) fn check_file_size(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if size as libc::rlim_t <= limit.rlim_cur {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::EFBIG))
    }
}
