//! The lock by which a live `zetrace run` keeps other runs out of its folder.
//!
//! A rank locks the byte of its number, and any other run locks the whole file. So ranks never wait for
//! each other. The kernel releases a lock when zetrace ends, however that happens.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const FILE: &str = "zetrace.lock";

/// Dropping it releases the lock.
pub(crate) struct FolderLock {
    _file: File,
}

impl FolderLock {
    /// Gives `None` if a live run is in the way. On a file system with no locks, no run is.
    pub(crate) fn acquire(dir: &Path, rank: Option<u32>) -> io::Result<Option<Self>> {
        let mut options = File::options();
        let options = options.write(true).create(true).mode(0o600);
        let file = options.open(dir.join(FILE))?;
        // SAFETY: the descriptor is open, and the pointer is valid.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range(rank)) } != 0 {
            let error = io::Error::last_os_error().raw_os_error();
            if matches!(error, Some(libc::EAGAIN | libc::EACCES)) {
                return Ok(None);
            }
        }
        Ok(Some(Self { _file: file }))
    }

    /// Whether a run holds this rank's lock, or with `None`, any lock. The file system may be unable to tell.
    pub(crate) fn is_held(dir: &Path, rank: Option<u32>) -> Option<bool> {
        let file = match File::open(dir.join(FILE)) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Some(false),
            Err(_) => return None,
        };
        let mut range = range(rank);
        // SAFETY: the descriptor is open, and the pointer is valid for the write.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut range) };
        (status == 0).then_some(range.l_type != libc::F_UNLCK as libc::c_short)
    }
}

fn range(rank: Option<u32>) -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: rank.unwrap_or(0).into(),
        // A length of 0 reaches to the end of any file.
        l_len: rank.is_some().into(),
        l_pid: 0,
    }
}
