//! Each thread's way to the process's file, across forks and the ends of threads.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use zetrace_format::write::{ProcessFile, Stream};
use zetrace_format::{Command, Config, Control};

use crate::clock::Clock;

static LAUNCH: OnceLock<(Config, Arc<Control>)> = OnceLock::new();

/// This process's file, which is made on first use. The child of a fork starts with a new one.
static FILE: AtomicPtr<OnceLock<Option<Arc<ProcessFile>>>> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) struct Output {
    pub(crate) stream: Stream,
    pub(crate) clock: Clock,
    /// The last one written, which the next is made from.
    pub(crate) command: Command,
}

thread_local! {
    // It has no destructor, so it is still there for the calls of destructors and exit handlers.
    static OUTPUT: Cell<Option<&'static RefCell<Output>>> = const { Cell::new(None) };
    static OWNER: Owner = const { Owner };
}

/// Unmaps the thread's chunk when the thread ends.
struct Owner;

impl Drop for Owner {
    fn drop(&mut self) {
        // A call that exits the process, as from a callback, is still open in the stream.
        if let Some(output) = OUTPUT
            .get()
            .filter(|it| it.try_borrow().is_ok() && !is_main_thread())
        {
            OUTPUT.set(None);
            // SAFETY: it came from `Box::leak`, nothing borrows it, and only this thread knew it.
            drop(unsafe { Box::from_raw(std::ptr::from_ref(output).cast_mut()) });
        }
    }
}

fn thread_id() -> u32 {
    // SAFETY: it touches no memory.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

fn is_main_thread() -> bool {
    thread_id() == std::process::id()
}

pub(crate) fn start(config: Config) -> Result<&'static Config, Box<dyn Error>> {
    extern "C" fn forked() {
        // The parent's chunks are shared memory, and its locks may be held by threads that are gone.
        OUTPUT.set(None);
        FILE.store(Box::leak(Box::default()), Release);
    }
    extern "C" fn ended() {
        if let Some(Some(file)) = cell().and_then(OnceLock::get) {
            file.mark_ended();
        }
    }

    let control = Arc::new(Control::open(&config.control).or_else(|_| Control::unshared())?);
    let file = Arc::new(ProcessFile::create(&config, Arc::clone(&control))?);
    LAUNCH
        .set((config, control))
        .map_err(|_| "this process is being recorded already")?;
    FILE.store(Box::leak(Box::new(Some(file).into())), Release);
    // SAFETY: the library stays loaded, and both handlers are sound at any time.
    unsafe {
        libc::pthread_atfork(None, None, Some(forked));
        libc::atexit(ended);
    }
    Ok(&LAUNCH.wait().0)
}

fn cell() -> Option<&'static OnceLock<Option<Arc<ProcessFile>>>> {
    // SAFETY: it is null, or leaked.
    unsafe { FILE.load(Acquire).as_ref() }
}

/// This process's file, unless it could not be made.
pub(crate) fn file() -> Option<&'static Arc<ProcessFile>> {
    let (config, control) = LAUNCH.get()?;
    cell()?
        .get_or_init(|| {
            ProcessFile::create(config, Arc::clone(control))
                .ok()
                .map(Arc::new)
        })
        .as_ref()
}

/// What the launcher can pause.
pub(crate) fn control() -> &'static Control {
    &LAUNCH.wait().1
}

/// Runs `write` on this thread's output, if it can have one.
#[inline]
pub(crate) fn with<T>(write: impl FnOnce(&mut Output) -> T) -> Option<T> {
    let mut output = OUTPUT.get().or_else(open)?.try_borrow_mut().ok()?;
    Some(write(&mut output))
}

#[cold]
fn open() -> Option<&'static RefCell<Output>> {
    let output = Output {
        stream: Stream::new(Arc::clone(file()?), thread_id()),
        clock: Clock::new(),
        command: Command::default(),
    };
    OUTPUT.set(Some(Box::leak(Box::new(RefCell::new(output)))));
    let _ = OWNER.try_with(|_| ());
    OUTPUT.get()
}
