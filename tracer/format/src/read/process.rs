//! A `.calls` file: its header, and where each thread's chunks are.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Events;
use crate::layout::{BLOCK, MAX_CHUNK, chunk, header, u32_at, u64_at};
use crate::{Error, Identity, Losses, Schema, VERSION};

/// What one process has recorded. It holds its file open.
#[derive(Debug)]
#[non_exhaustive]
pub struct Process {
    /// Which process it is.
    pub identity: Identity,
    /// The version of the format that its file has.
    pub version: u32,
    /// Whether it ran its exit handlers. One that crashes does not, nor one that calls `_exit` or `exec`.
    pub ended: bool,
    /// The calls that found no room.
    pub dropped: u64,
    /// Why records are missing. The first release did not say.
    #[doc(hidden)]
    pub losses: Losses,
    /// The commands that it submitted. Those that have no record were still in flight, or found no room.
    pub submitted: u64,
    /// What is wrong with the file, as far as its list of chunks shows.
    pub damage: Option<String>,
    /// The file.
    pub path: PathBuf,
    pub(super) schema: Arc<Schema>,
    pub(super) threads: Vec<Thread>,
    /// Tells it from every other that was opened.
    pub(super) serial: u64,
    pub(super) file: File,
    /// How far the file has been searched for chunks.
    scanned: u64,
    by_stream: HashMap<u32, usize>,
}

/// A thread that has records.
#[derive(Debug)]
#[non_exhaustive]
pub struct Thread {
    /// Its id. The system may give that to a later thread too.
    pub id: u32,
    /// The bytes of the file that it has.
    #[doc(hidden)]
    pub bytes: u64,
    /// The offset and the size of each chunk.
    pub(super) chunks: Vec<(u64, usize)>,
}

impl Process {
    pub(super) fn open(
        path: &Path,
        schema: impl FnOnce(&str) -> Result<Arc<Schema>, Error>,
    ) -> Result<Self, Error> {
        let (file, mut block) = (File::open(path).map_err(Error::io(path))?, [0; BLOCK]);
        let length = file.read_at(&mut block, 0).map_err(Error::io(path))?;
        if length < header::IDENTITY || !block.starts_with(header::MAGIC) {
            return Err(Error::damaged(path, "it has no header"));
        }
        let version = u32_at(&block, header::VERSION);
        if version > VERSION {
            return Err(Error::Newer {
                path: path.to_owned(),
                version,
            });
        }
        let json = block[header::IDENTITY..]
            .split(|&byte| byte == 0)
            .next()
            .unwrap_or_default();
        let identity: Identity =
            serde_json::from_slice(json).map_err(|cause| Error::damaged(path, cause))?;
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let mut process = Self {
            serial: OPENED.fetch_add(1, Relaxed),
            schema: schema(&identity.schema)?,
            identity,
            version,
            ended: false,
            dropped: 0,
            losses: Losses::default(),
            submitted: 0,
            threads: Vec::new(),
            damage: None,
            path: path.to_owned(),
            file,
            scanned: BLOCK as u64,
            by_stream: HashMap::new(),
        };
        process.scan().map_err(Error::io(path))?;
        Ok(process)
    }

    /// What its records mean.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// Its threads, in the order of their first records.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// Takes in what a process that is still running has added. [`Events`] go on from where they were.
    pub fn refresh(&mut self) -> Result<(), Error> {
        self.scan().map_err(Error::io(&self.path))
    }

    /// Starts on the records of the thread with this index in [`threads`](Self::threads).
    ///
    /// # Panics
    ///
    /// If there is no such thread.
    pub fn events(&self, thread: usize) -> Events {
        let count = self.threads.len();
        assert!(thread < count, "{thread} is no index of {count} threads");
        Events::new(self.serial, thread)
    }

    fn scan(&mut self) -> std::io::Result<()> {
        // In this order, a file that grows is never shorter than its header says.
        let mut start = [0; header::IDENTITY];
        self.file.read_exact_at(&mut start, 0)?;
        let length = self.file.metadata()?.len();
        self.ended = u32_at(&start, header::ENDED) != 0;
        (self.dropped, self.submitted) = (
            u64_at(&start, header::DROPPED),
            u64_at(&start, header::SUBMITTED),
        );
        self.losses = Losses(u64_at(&start, header::LOSSES));
        let stated = u64_at(&start, header::LENGTH).max(BLOCK as u64);
        if length < stated {
            self.damage = Some(format!("it is cut short at byte {length}"));
        }

        let mut at = self.scanned;
        while at + chunk::RECORDS as u64 <= length {
            let mut start = [0; chunk::RECORDS];
            self.file.read_exact_at(&mut start, at)?;
            let size = u32_at(&start, chunk::SIZE) as usize;
            if !start.starts_with(chunk::MAGIC)
                || !(BLOCK..=MAX_CHUNK).contains(&size)
                || !size.is_multiple_of(BLOCK)
            {
                // A chunk that is being added, or was when the process died.
                if at >= stated {
                    break;
                }
                self.damage
                    .get_or_insert_with(|| format!("it has no chunk at byte {at}"));
                at += BLOCK as u64;
                continue;
            }
            if at + size as u64 > length {
                self.damage
                    .get_or_insert_with(|| format!("the chunk at byte {at} has no end"));
            }
            let index = *self
                .by_stream
                .entry(u32_at(&start, chunk::STREAM))
                .or_insert_with(|| {
                    self.threads.push(Thread {
                        id: u32_at(&start, chunk::THREAD),
                        bytes: 0,
                        chunks: Vec::new(),
                    });
                    self.threads.len() - 1
                });
            self.threads[index].chunks.push((at, size));
            self.threads[index].bytes += size as u64;
            at += size as u64;
        }
        self.scanned = at;
        Ok(())
    }
}
