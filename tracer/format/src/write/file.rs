//! A process's file, and handing out its chunks.

use std::ffi::{CStr, CString, OsStr};
use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, OFlags};
use rustix::io::Errno;

use crate::guest::{self, Mapping, OpenFile, check_file_size, uninterrupted, with_own_descriptors};
use crate::layout::{BLOCK, MAX_CHUNK, header};
use crate::{Config, Control, Error, Identity, Loss, RankVariables, VERSION, run};

/// After a refusal that is likely to last, calls are dropped for this long before the next try.
const RETRY_NS: u64 = 10_000_000;

/// The `.calls` file of this process.
///
/// It is opened anew for each chunk, on a helper thread. While it cannot be made or extended, calls
/// are dropped and counted, and later calls try again.
#[derive(Debug)]
pub struct ProcessFile {
    path: CString,
    first_block: Vec<u8>,
    /// There is none until the file has been made.
    header: OnceLock<Mapping>,
    /// Where the next chunk goes.
    end: Mutex<u64>,
    control: Arc<Control>,
    max_size: u64,
    /// The time before which no chunk is asked for, or 0.
    retry_ns: AtomicU64,
    /// The commands that were submitted before the file was made.
    early_commands: AtomicU64,
    /// The faults in mappings that were none of this file's.
    earlier_faults: u64,
    pub(super) streams: AtomicU32,
}

impl ProcessFile {
    /// Makes the file in the recording's folder, now or as soon as that can be done.
    pub fn create(config: &Config, control: Arc<Control>) -> Result<Self, Error> {
        uninterrupted(|| {
            let file = Self::new(config, control, &identify(config))?;
            let _ = file.make();
            Ok(file)
        })
    }

    /// Makes the file of some other process, such as a simulated one, or fails.
    pub fn create_as(
        config: &Config,
        control: Arc<Control>,
        identity: &Identity,
    ) -> Result<Self, Error> {
        let file = Self::new(config, control, identity)?;
        file.make().map_err(Error::io(file.path()))?;
        Ok(file)
    }

    fn new(config: &Config, control: Arc<Control>, identity: &Identity) -> Result<Self, Error> {
        let name = run::unique(&identity.host);
        let path = config.dir.join(format!("{name}.calls"));
        let mut block = vec![0; BLOCK];
        block[..header::VERSION].copy_from_slice(header::MAGIC);
        block[header::VERSION..header::ENDED].copy_from_slice(&VERSION.to_le_bytes());
        serde_json::to_writer(&mut block[header::IDENTITY..BLOCK - 1], identity)
            .map_err(|error| Error::io(&path)(error.into()))?;
        Ok(Self {
            path: guest::c_path(&path).map_err(Error::io(&path))?,
            first_block: block,
            header: OnceLock::new(),
            end: Mutex::new(BLOCK as u64),
            control,
            max_size: config.max_size.unwrap_or(u64::MAX),
            retry_ns: AtomicU64::new(0),
            early_commands: AtomicU64::new(0),
            earlier_faults: guest::faults(),
            streams: AtomicU32::new(0),
        })
    }

    fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.as_bytes()).as_ref()
    }

    /// Makes the file, unless that has been done. No two threads may be in here.
    fn make(&self) -> io::Result<()> {
        if self.header.get().is_some() {
            return Ok(());
        }
        check_file_size(BLOCK as u64)?;
        let map = with_own_descriptors(|| {
            let file = guest::create_file(&self.path, &self.first_block)?;
            let map = MmapOptions::new().len(BLOCK).map_raw(file.fd());
            map.inspect_err(|_| _ = rustix::fs::unlink(&*self.path))
        })?;
        self.header.get_or_init(|| Mapping::new(map));
        self.control.count_file();
        self.count_submitted(self.early_commands.swap(0, Relaxed));
        Ok(())
    }

    #[inline]
    fn counter(&self, offset: usize) -> Option<&AtomicU64> {
        let start = self.header.get()?.start();
        // SAFETY: the offset is an aligned one in the header, which is only used through atomics.
        Some(unsafe { AtomicU64::from_ptr(start.add(offset).cast()) })
    }

    /// Counts a call that was not recorded.
    pub fn count_dropped(&self) {
        match self.counter(header::DROPPED) {
            Some(dropped) => _ = dropped.fetch_add(1, Relaxed),
            None => self.control.count_dropped(),
        }
    }

    /// Counts commands that were submitted to a device. Each should become a record, sooner or later.
    pub fn count_submitted(&self, commands: u64) {
        let counter = self.counter(header::SUBMITTED);
        counter
            .unwrap_or(&self.early_commands)
            .fetch_add(commands, Relaxed);
    }

    /// Says why records are missing: in the file, and to the launcher, as either may be gone.
    pub fn note(&self, loss: Loss) {
        self.control.note(loss);
        if let Some(losses) = self.counter(header::LOSSES) {
            losses.fetch_or(loss.bit(), Relaxed);
        }
    }

    /// Notes that the process is ending in good order. Records may still follow.
    pub fn mark_ended(&self) {
        let Some(header) = self.header.get() else {
            return;
        };
        // SAFETY: as in `counter`.
        unsafe { AtomicU32::from_ptr(header.start().add(header::ENDED).cast()) }.store(1, Relaxed);
        self.note_faults();
    }

    /// A fault in a mapping means that records have gone nowhere.
    fn note_faults(&self) {
        if guest::faults() == self.earlier_faults {
            return;
        }
        let end = self.end.try_lock().map_or(u64::MAX, |end| *end);
        self.note(match rustix::fs::stat(&*self.path) {
            Ok(status) if (status.st_size as u64) < end => Loss::Truncated,
            Ok(_) => Loss::FileSystem,
            Err(error) => Loss::of(&error.into()),
        });
    }

    /// Whether a chunk was refused a moment ago, so that asking again would only cost time.
    #[inline]
    pub(super) fn is_refusing(&self) -> bool {
        let retry_ns = self.retry_ns.load(Relaxed);
        retry_ns != 0 && super::now() < retry_ns
    }

    /// Adds a chunk of `wanted` bytes, or else of `least`, and maps it. `start` gives its first bytes from its size.
    pub(super) fn add_chunk<const N: usize>(
        &self,
        wanted: usize,
        least: usize,
        start: impl Fn(usize) -> [u8; N],
    ) -> Option<Mapping> {
        uninterrupted(|| {
            self.note_faults();
            let mut added = self.try_add(wanted, &start(wanted));
            if added.is_err() && least < wanted {
                added = self.try_add(least, &start(least));
            }
            let loss = match added {
                Ok(map) => return Some(map),
                Err(loss) => loss,
            };
            self.note(loss);
            // The program itself ends these shortages, and its very next call is then recorded.
            let is_brief = matches!(loss, Loss::NoDescriptor | Loss::NoMemory | Loss::NoThread);
            if least == BLOCK && !is_brief {
                self.retry_ns.store(super::now() + RETRY_NS, Relaxed);
            }
            None
        })
    }

    /// Adds a chunk that no record needs yet, so that a refusal is no loss.
    pub(super) fn add_spare_chunk(&self, size: usize, start: &[u8]) -> Option<Mapping> {
        uninterrupted(|| self.try_add(size, start).ok())
    }

    fn try_add(&self, size: usize, start: &[u8]) -> Result<Mapping, Loss> {
        let mut end = self.end.lock().unwrap_or_else(PoisonError::into_inner);
        self.make().map_err(|error| Loss::of(&error))?;
        check_file_size(*end + size as u64).map_err(|error| Loss::of(&error))?;
        if !self.control.take(size as u64, self.max_size) {
            return Err(Loss::SizeLimit);
        }
        let map = match with_own_descriptors(|| extend(&self.path, *end, size, start)) {
            Ok(map) => Mapping::new(map),
            Err(error) => {
                self.control.give_back(size as u64);
                return Err(match error.kind() {
                    io::ErrorKind::UnexpectedEof => Loss::Truncated,
                    _ => Loss::of(&error),
                });
            }
        };
        *end += size as u64;
        if let Some(length) = self.counter(header::LENGTH) {
            length.store(*end, Relaxed);
        }
        Ok(map)
    }
}

fn identify(config: &Config) -> Identity {
    let program = std::env::args_os()
        .next()
        .map(PathBuf::from)
        .unwrap_or_default();
    let (started_ns, since_1970) = (super::now(), SystemTime::UNIX_EPOCH.elapsed());
    let rank = RankVariables::current().rank_since(&config.rank_variables);
    Identity {
        run: config.run.clone(),
        schema: config.schema.clone(),
        host: run::host(),
        rank: rank.map(|it| it.number).or(config.rank),
        job_size: rank.and_then(|it| it.job_size),
        pid: std::process::id(),
        parent: std::os::unix::process::parent_id(),
        // A program chooses its own name, of any length, and the header has one block.
        program: program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .chars()
            .take(255)
            .collect(),
        started_ns,
        started_unix_ns: since_1970.unwrap_or_default().as_nanos() as u64,
    }
}

/// Adds a chunk to a file that has `end` bytes. One that is shorter stays so, for a reader to see.
fn extend(path: &CStr, end: u64, size: usize, start: &[u8]) -> io::Result<MmapRaw> {
    let open = OpenFile::new(path, OFlags::RDWR)?;
    let file = open.fd();
    if (rustix::fs::fstat(file)?.st_size as u64) < end {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    // First, so that a reader never sees a chunk that is then given up.
    let map = MmapOptions::new().offset(end).len(size).map_raw(file)?;
    allocate(file, end, size)
        .and_then(|()| guest::write_at(file, start, end))
        .inspect_err(|_| _ = rustix::fs::ftruncate(file, end))?;
    // One call is cheaper than a fault for each page. Kernels before 5.14 refuse it.
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::PopulateWrite);
    Ok(map)
}

/// Gives a range its blocks on the disk, so that a write to its mapping cannot fail.
fn allocate(file: &OwnedFd, offset: u64, size: usize) -> io::Result<()> {
    static ZEROS: [u8; BLOCK] = [0; BLOCK];
    match rustix::fs::fallocate(file, FallocateFlags::empty(), offset, size as u64) {
        Ok(()) | Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => {}
        Err(error) => return Err(error.into()),
    }
    // One large write gets the pages in large runs, which on ext4 halves the cost of mapping them.
    let blocks = [IoSlice::new(&ZEROS); MAX_CHUNK / BLOCK];
    let count = blocks.len().min(size / BLOCK);
    let written = rustix::io::pwritev(file, &blocks[..count], offset)?;
    (written / BLOCK..count)
        .try_for_each(|block| guest::write_at(file, &ZEROS, offset + (block * BLOCK) as u64))
}
