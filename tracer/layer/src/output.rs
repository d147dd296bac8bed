//! Each thread's way to the process's file, across forks and the ends of threads.

use std::cell::{Cell, RefCell, RefMut};
use std::error::Error;
use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use zetrace_format::write::{ProcessFile, Stream};
use zetrace_format::{Command, Config, Control};

use crate::clock::Clock;
use crate::device::Reasons;

static LAUNCH: OnceLock<(Config, Arc<Control>)> = OnceLock::new();

/// This process's file, which is made on first use. The child of a fork starts with a new one.
static FILE: AtomicPtr<OnceLock<Option<Arc<ProcessFile>>>> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) struct Output {
    pub(crate) stream: Stream,
    pub(crate) clock: Clock,
    /// The last one written, which the next is made from.
    pub(crate) command: Command,
    pub(crate) reasons: Reasons,
}

thread_local! {
    // It has no destructor, so it is still there for the calls of destructors and exit handlers.
    static OUTPUT: Cell<Option<&'static RefCell<Output>>> = const { Cell::new(None) };
}

/// Unmaps a thread's chunk when the thread ends. Other destructors make calls too: a key's runs after
/// those of thread-locals, and again if a later call sets it again.
static OWNER: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// # Safety
///
/// `output` must be what `open` has made on this thread, which has left all its calls.
unsafe extern "C" fn close(output: *mut c_void) {
    OUTPUT.set(None);
    // SAFETY: it came from a `Box`, and only this thread knew it.
    drop(unsafe { Box::from_raw(output.cast::<RefCell<Output>>()) });
}

fn thread_id() -> u32 {
    // SAFETY: it touches no memory.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub(crate) fn start(config: Config) -> Result<&'static Config, Box<dyn Error>> {
    extern "C" fn forked() {
        // The parent's chunks are shared memory, and its locks may be held by threads that are gone.
        // A call that is in progress still has the output, so that stays borrowed for good.
        std::mem::forget(OUTPUT.take().map(RefCell::try_borrow_mut));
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
    crate::clock::start();
    // SAFETY: the library stays loaded, both handlers are sound at any time, and only `open` sets the key.
    unsafe {
        let mut key = 0;
        if libc::pthread_key_create(&mut key, Some(close)) == 0 {
            OWNER.get_or_init(|| key);
        }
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

/// A thread's output, from the start of a call to its end.
#[derive(Clone, Copy)]
pub(crate) struct Handle(&'static RefCell<Output>);

impl Handle {
    /// This thread's, if it can have one.
    #[inline]
    pub(crate) fn current() -> Option<Self> {
        OUTPUT.get().or_else(open).map(Self)
    }

    /// It gives nothing in the child of a fork that was made since, where the call has no start.
    #[inline]
    pub(crate) fn borrow(self) -> Option<RefMut<'static, Output>> {
        self.0.try_borrow_mut().ok()
    }
}

/// Runs `write` on this thread's output, if it can have one.
#[inline]
pub(crate) fn with<T>(write: impl FnOnce(&mut Output) -> T) -> Option<T> {
    Some(write(&mut *Handle::current()?.borrow()?))
}

#[cold]
fn open() -> Option<&'static RefCell<Output>> {
    let output = Output {
        stream: Stream::new(Arc::clone(file()?), thread_id()),
        clock: Clock::new(),
        command: Command::default(),
        reasons: Reasons::default(),
    };
    let output = Box::into_raw(Box::new(RefCell::new(output)));
    // SAFETY: the key is never deleted, and `close` forgets the reference before it frees the box.
    unsafe {
        OUTPUT.set(Some(&*output));
        if let Some(&key) = OWNER.get() {
            libc::pthread_setspecific(key, output.cast());
        }
    }
    OUTPUT.get()
}
