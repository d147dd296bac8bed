//! The page of memory that a launch of `zetrace run` shares with all its processes.
//!
//! Writing to it needs no descriptor, no right and no room. So a process reports here what it cannot
//! write to a file of its own, and the launcher stores that in the [`Run`](crate::Run).

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustix::fs::OFlags;

use crate::guest::{Mapping, OpenFile, c_path, with_own_descriptors};
use crate::{Error, Loss, Losses, Pause};

/// What the launcher and all its processes share while they run.
#[derive(Debug)]
#[doc(hidden)]
pub struct Control {
    page: Mapping,
    /// Only the launcher pauses, so only its own value has them.
    pauses: Mutex<Vec<Pause>>,
}

#[derive(Clone, Copy)]
enum Word {
    Paused,
    PausedByRequest,
    ResumedByProgram,
    Bytes,
    Files,
    Dropped,
    Losses,
}

const SIZE: usize = 64;

impl Control {
    /// Makes the file, for its owner alone.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path);
        file.and_then(|mut file| file.write_all(&[0; SIZE]))
            .map_err(Error::io(path))?;
        Self::open(path)
    }

    /// Opens what [`create`](Self::create) made.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let name = c_path(path).map_err(Error::io(path))?;
        let open = || {
            let file = OpenFile::new(&name, OFlags::RDWR)?;
            MmapOptions::new().len(SIZE).map_raw(file.fd())
        };
        // Without the page, a process that can start no thread could not even say so. This runs
        // while the dynamic linker opens the layer, which takes descriptors of the program's anyway.
        let map = match with_own_descriptors(open) {
            Err(error) if Loss::of(&error) == Loss::NoThread => open(),
            map => map,
        };
        Ok(Self::new(map.map_err(Error::io(path))?))
    }

    /// A control that no other process shares, for one that has outlived its launcher.
    pub fn unshared() -> io::Result<Self> {
        Ok(Self::new(MmapMut::map_anon(SIZE)?.into()))
    }

    fn new(map: MmapRaw) -> Self {
        Self {
            page: Mapping::new(map),
            pauses: Mutex::default(),
        }
    }

    #[inline]
    fn word(&self, word: Word) -> &AtomicU64 {
        // SAFETY: the map is aligned, has room for each word, and is only ever used through atomics.
        unsafe { AtomicU64::from_ptr(self.page.start().cast::<u64>().add(word as usize)) }
    }

    /// Whether calls that start now go unrecorded.
    #[inline]
    pub fn is_paused(&self) -> bool {
        self.word(Word::Paused).load(Relaxed) != 0
    }

    /// The word that [`is_paused`](Self::is_paused) reads.
    pub fn paused_flag(&self) -> &AtomicU64 {
        self.word(Word::Paused)
    }

    /// As [`paused_flag`](Self::paused_flag), without the pause of [`start_paused`](Self::start_paused).
    pub fn requested_flag(&self) -> &AtomicU64 {
        self.word(Word::PausedByRequest)
    }

    /// Pauses every process, in a way that a process may end for itself.
    pub fn start_paused(&self) {
        self.word(Word::Paused).store(1, Relaxed);
        let mut pauses = self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
        pauses.push(Pause {
            start_ns: crate::write::now(),
            end_ns: None,
            is_initial: true,
        });
    }

    /// Tells the launcher that a process has resumed itself.
    pub fn note_own_resume(&self) {
        self.word(Word::ResumedByProgram).store(1, Relaxed);
    }

    /// Whether a process has resumed itself.
    pub fn has_own_resume(&self) -> bool {
        self.word(Word::ResumedByProgram).load(Relaxed) != 0
    }

    /// Pauses or resumes every process, and notes when.
    pub fn set_paused(&self, paused: bool) {
        self.word(Word::Paused).store(paused.into(), Relaxed);
        if self.requested_flag().swap(paused.into(), Relaxed) == 1 && paused {
            return;
        }
        let now = crate::write::now();
        let mut pauses = self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(last) = pauses.last_mut() {
            last.end_ns.get_or_insert(now);
        }
        if paused {
            pauses.push(Pause {
                start_ns: now,
                end_ns: None,
                is_initial: false,
            });
        }
    }

    pub(crate) fn pauses(&self) -> Vec<Pause> {
        self.pauses
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// The bytes that the processes have taken for their records.
    pub fn bytes_used(&self) -> u64 {
        self.word(Word::Bytes).load(Relaxed)
    }

    /// Takes `bytes` of the size limit, if that many are left.
    pub(crate) fn take(&self, bytes: u64, limit: u64) -> bool {
        let add = |used: u64| used.checked_add(bytes).filter(|&used| used <= limit);
        self.word(Word::Bytes)
            .fetch_update(Relaxed, Relaxed, add)
            .is_ok()
    }

    /// Gives back what [`take`](Self::take) gave, when the disk had no room for it.
    pub(crate) fn give_back(&self, bytes: u64) {
        self.word(Word::Bytes).fetch_sub(bytes, Relaxed);
    }

    /// The `.calls` files that the processes have made.
    pub(crate) fn files(&self) -> u64 {
        self.word(Word::Files).load(Relaxed)
    }

    pub(crate) fn count_file(&self) {
        self.word(Word::Files).fetch_add(1, Relaxed);
    }

    /// The calls that were dropped by processes with no file to count them in.
    pub(crate) fn dropped(&self) -> u64 {
        self.word(Word::Dropped).load(Relaxed)
    }

    pub(crate) fn count_dropped(&self) {
        self.word(Word::Dropped).fetch_add(1, Relaxed);
    }

    /// Why records of any process are missing.
    pub fn losses(&self) -> Losses {
        Losses(self.word(Word::Losses).load(Relaxed))
    }

    pub(crate) fn note(&self, loss: Loss) {
        self.word(Word::Losses).fetch_or(loss.bit(), Relaxed);
    }
}
