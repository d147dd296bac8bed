//! The files through which a request to pause or resume reaches every launch that shares a folder.
//!
//! Whoever pauses writes a [`Request`] into `zetrace.pause`. Each launch polls that file, and copies
//! the request into its own `ID.ack` once it has obeyed.
//!
//! A network file system keeps no mapping coherent, and may cache the absence of a file for a minute.
//! It does promise that an `open` sees what was written before another host's `close`. So both files
//! exist from the start of a launch, are overwritten in place, and are opened anew for each access.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A request to pause or to resume.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Request {
    pub(crate) paused: bool,
    /// Whether a rank made it on getting the pause signal.
    pub(crate) by_signal: bool,
    /// Tells it from an earlier request for the same.
    id: u64,
}

impl Request {
    /// Two flags, the id, and a newline. One length for all lets each write replace the last whole.
    const LENGTH: usize = 19;

    pub(crate) fn new(paused: bool, by_signal: bool) -> Self {
        Self {
            paused,
            by_signal,
            id: RandomState::new().hash_one(SystemTime::now()),
        }
    }

    fn encode(self) -> String {
        let (paused, by_signal) = (u8::from(self.paused), u8::from(self.by_signal));
        format!("{paused}{by_signal}{:016x}\n", self.id)
    }

    fn decode(bytes: &[u8; Self::LENGTH]) -> Option<Self> {
        let [paused @ (b'0' | b'1'), by_signal, id @ .., b'\n'] = bytes else {
            return None;
        };
        Some(Self {
            paused: *paused == b'1',
            by_signal: *by_signal == b'1',
            id: u64::from_str_radix(str::from_utf8(id).ok()?, 16).ok()?,
        })
    }
}

/// A file that holds one [`Request`], or none.
pub(crate) struct RequestFile(PathBuf);

impl RequestFile {
    /// The latest request to all launches in `dir`.
    pub(crate) fn shared(dir: &Path) -> Self {
        Self(dir.join("zetrace.pause"))
    }

    /// The latest request that the launch with this id has obeyed.
    pub(crate) fn ack(dir: &Path, run: &str) -> Self {
        Self(dir.join(format!("{run}.ack")))
    }

    /// Makes an empty file, or gives `false` if the file exists.
    pub(crate) fn create(&self) -> io::Result<bool> {
        let mut options = File::options();
        options.write(true).create_new(true).mode(0o600);
        match options.open(&self.0) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn read(&self) -> io::Result<Option<Request>> {
        let mut bytes = [0; Request::LENGTH];
        match File::open(&self.0)?.read_exact(&mut bytes) {
            Ok(()) => Ok(Request::decode(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn write(&self, request: Request) -> io::Result<()> {
        let mut file = File::options().write(true).open(&self.0)?;
        file.write_all(request.encode().as_bytes())
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
