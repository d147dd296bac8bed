//! Why records are missing.

use std::io;

use serde::{Deserialize, Serialize};

/// A cause of missing records. Its number is its bit in [`Losses`], and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Loss {
    SizeLimit = 0,
    DiskFull = 1,
    Quota = 2,
    FileSizeLimit = 3,
    NoDescriptor = 4,
    NoRight = 5,
    NoMemory = 6,
    NoThread = 7,
    Deleted = 8,
    Truncated = 9,
    FileSystem = 10,
    ExitInCall = 11,
}

/// By the number of the [`Loss`].
const REASONS: [&str; 12] = [
    "the size limit was reached",
    "the disk was full",
    "the disk quota was used up",
    "the process's limit on the size of a file was reached",
    "the process could get no file descriptor",
    "the process had no right to write to the recording",
    "the process could map no more memory",
    "the process could start no thread",
    "the process's file or its folder was deleted or moved",
    "the process's file was truncated",
    "the file system reported an error",
    "the process began to exit in the middle of a call",
];

impl Loss {
    /// The cause behind a failure to make or to extend a file.
    pub(crate) fn of(error: &io::Error) -> Self {
        match error.raw_os_error().unwrap_or(0) {
            libc::ENOSPC => Self::DiskFull,
            libc::EDQUOT => Self::Quota,
            libc::EFBIG => Self::FileSizeLimit,
            libc::EMFILE | libc::ENFILE => Self::NoDescriptor,
            libc::EACCES | libc::EPERM | libc::EROFS => Self::NoRight,
            libc::ENOMEM => Self::NoMemory,
            libc::EAGAIN => Self::NoThread,
            libc::ENOENT | libc::ENOTDIR | libc::ESTALE => Self::Deleted,
            _ => Self::FileSystem,
        }
    }

    pub(crate) fn bit(self) -> u64 {
        1 << self as u32
    }
}

/// A set of causes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Losses(pub(crate) u64);

impl Losses {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn extend(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// The causes, as clauses with semicolons between them.
impl std::fmt::Display for Losses {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let known = (0..REASONS.len()).filter(|bit| self.0 >> bit & 1 == 1);
        let mut reasons = Vec::from_iter(known.map(|bit| REASONS[bit]));
        if self.0 >> REASONS.len() != 0 {
            reasons.push("a newer zetrace can name a cause");
        }
        f.write_str(&reasons.join("; "))
    }
}
