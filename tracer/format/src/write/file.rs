//! A process's file, and handing out its chunks.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use memmap2::{MmapOptions, MmapRaw};

use super::unnoticed;
use crate::layout::{BLOCK, MAX_CHUNK, header};
use crate::{Config, Control, Error, Identity, RankVariables, VERSION, run};

/// The `.calls` file of this process.
///
/// It is opened anew for each chunk: a program may close any descriptor, or reuse its number.
#[derive(Debug)]
pub struct ProcessFile {
    path: PathBuf,
    header: MmapRaw,
    /// Where the next chunk goes.
    end: Mutex<u64>,
    control: Arc<Control>,
    max_size: u64,
    /// Once a small chunk has been refused, the disk or the limit is taken to stay full.
    full: AtomicBool,
    pub(super) streams: AtomicU32,
}

impl ProcessFile {
    /// Makes the file in the recording's folder.
    pub fn create(config: &Config, control: Arc<Control>) -> Result<Self, Error> {
        let program = std::env::args_os()
            .next()
            .map(PathBuf::from)
            .unwrap_or_default();
        let (started_ns, since_1970) = (super::now(), SystemTime::UNIX_EPOCH.elapsed());
        let rank = RankVariables::current().rank_since(&config.rank_variables);
        Self::create_as(
            config,
            control,
            &Identity {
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
            },
        )
    }

    /// As [`create`](Self::create), for some other process, such as a simulated one.
    pub fn create_as(
        config: &Config,
        control: Arc<Control>,
        identity: &Identity,
    ) -> Result<Self, Error> {
        let name = unnoticed(|| run::unique(&identity.host));
        let path = config.dir.join(format!("{name}.calls"));
        let create = || {
            let mut block = [0; BLOCK];
            block[..header::VERSION].copy_from_slice(header::MAGIC);
            block[header::VERSION..header::ENDED].copy_from_slice(&VERSION.to_le_bytes());
            serde_json::to_writer(&mut block[header::IDENTITY..BLOCK - 1], identity)?;
            check_file_size(BLOCK as u64)?;
            let mut file = File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?;
            file.write_all(&block)
                .inspect_err(|_| _ = std::fs::remove_file(&path))?;
            MmapRaw::map_raw(&file)
        };
        Ok(Self {
            header: unnoticed(create).map_err(Error::io(&path))?,
            path,
            end: Mutex::new(BLOCK as u64),
            control,
            max_size: config.max_size.unwrap_or(u64::MAX),
            full: AtomicBool::new(false),
            streams: AtomicU32::new(0),
        })
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is an aligned one in the header, which is only used through atomics.
        unsafe { AtomicU64::from_ptr(self.header.as_mut_ptr().add(offset).cast()) }
    }

    /// Counts a call that found no room.
    pub fn count_dropped(&self) {
        self.counter(header::DROPPED).fetch_add(1, Relaxed);
    }

    /// Counts commands that were submitted to a device. Each should become a record, sooner or later.
    pub fn count_submitted(&self, commands: u64) {
        self.counter(header::SUBMITTED).fetch_add(commands, Relaxed);
    }

    /// Notes that the process is ending in good order. Records may still follow.
    pub fn mark_ended(&self) {
        // SAFETY: as in `counter`.
        unsafe { AtomicU32::from_ptr(self.header.as_mut_ptr().add(header::ENDED).cast()) }
            .store(1, Relaxed);
    }

    /// Whether no more chunks can be had.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    /// Adds a chunk of `size` bytes that starts with `start`, and maps it.
    pub(super) fn add_chunk(&self, size: usize, start: &[u8]) -> Option<MmapRaw> {
        let added = unnoticed(|| {
            let mut end = self.end.lock().unwrap_or_else(PoisonError::into_inner);
            if !self.control.take(size as u64, self.max_size) {
                return Err(io::ErrorKind::StorageFull.into());
            }
            let map = self.extend(*end, size, start);
            let map = map.inspect_err(|_| self.control.give_back(size as u64))?;
            *end += size as u64;
            self.counter(header::LENGTH).store(*end, Relaxed);
            io::Result::Ok(map)
        });
        match &added {
            Ok(_) => {}
            // A program that is out of descriptors or of memory will have some again.
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
                ) => {}
            Err(_) if size == BLOCK => self.full.store(true, Relaxed),
            Err(_) => {}
        }
        added.ok()
    }

    fn extend(&self, end: u64, size: usize, start: &[u8]) -> io::Result<MmapRaw> {
        check_file_size(end + size as u64)?;
        let file = File::options().read(true).write(true).open(&self.path)?;
        // First, so that a reader never sees a chunk that is then given up.
        let map = MmapOptions::new().offset(end).len(size).map_raw(&file)?;
        // Touching a mapped page that has no block on the disk would kill the program.
        let written = loop {
            // SAFETY: it touches no memory.
            match unsafe { libc::posix_fallocate(file.as_raw_fd(), end as _, size as _) } {
                0 => {
                    cache_zeros(&file, end, size);
                    break file.write_all_at(start, end);
                }
                libc::EINTR => {}
                error => break Err(io::Error::from_raw_os_error(error)),
            }
        };
        written.inspect_err(|_| _ = file.set_len(end))?;
        // One call is cheaper than a fault for each page. Kernels before 5.14 refuse it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::PopulateWrite);
        Ok(map)
    }
}

/// One large write gets the pages in large runs, which on ext4 halves the cost of mapping them.
fn cache_zeros(file: &File, offset: u64, size: usize) {
    static ZEROS: [u8; BLOCK] = [0; BLOCK];
    let blocks = [IoSlice::new(&ZEROS); MAX_CHUNK / BLOCK];
    let count = blocks.len().min(size / BLOCK);
    // SAFETY: an `IoSlice` is an `iovec`, and there are that many. The range holds only zeros already.
    unsafe {
        libc::pwritev(
            file.as_raw_fd(),
            blocks.as_ptr().cast(),
            count as _,
            offset as _,
        )
    };
}

/// Writing past `RLIMIT_FSIZE` would kill the program with a signal.
pub fn check_file_size(size: u64) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for the write.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if size as libc::rlim_t <= limit.rlim_cur {
        Ok(())
    } else {
        Err(io::ErrorKind::FileTooLarge.into())
    }
}
