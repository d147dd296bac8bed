//! Each thread's way to the process's file, across forks and the ends of threads.

use std::cell::{Cell, RefCell, RefMut};
use std::error::Error;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use level_zero::os::{at_exit, thread_id};
use zetrace_format::write::{ProcessFile, Slot, Slots, Stream, now, uninterrupted};
use zetrace_format::{Command, Config, Control, Fact, Loss};

use crate::clock::Clock;
use crate::device::Reasons;
use crate::metrics::Known;
use crate::ranges::{Moment, Ranges};

static LAUNCH: OnceLock<(Config, Arc<Control>)> = OnceLock::new();

/// The state of this process. The child of a fork starts with a new one.
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

/// The output of each thread. A fork leaves its other threads behind, and a leak checker that found no
/// pointer to their outputs would change the child's exit status.
static OUTPUTS: Slots<AtomicPtr<RefCell<Output>>> = Slots::new();

struct Process {
    /// It is made on first use.
    file: OnceLock<Option<Arc<ProcessFile>>>,
    /// For a leak checker, as with `OUTPUTS`.
    _parent: Option<&'static Process>,
}

impl Process {
    fn current() -> Option<&'static Self> {
        // SAFETY: it is null, or leaked.
        unsafe { PROCESS.load(Acquire).as_ref() }
    }

    fn begin() {
        let process = Self {
            file: OnceLock::new(),
            _parent: Self::current(),
        };
        PROCESS.store(Box::leak(Box::new(process)), Release);
    }
}

pub(crate) struct Output {
    pub(crate) stream: Stream,
    pub(crate) clock: Clock,
    /// The last one written, which the next is made from.
    pub(crate) command: Command,
    pub(crate) reasons: Reasons,
    pub(crate) metrics: Known,
    pub(crate) ranges: Ranges,
    #[cfg(target_arch = "x86_64")]
    pub(crate) stacks: Option<Box<crate::stacks::Stacks>>,
    /// The name that the stream last got for the thread.
    name: String,
}

impl Output {
    /// Runs `change` on the thread's ranges, at the present time.
    pub(crate) fn with_ranges(
        &mut self,
        is_paused: bool,
        change: impl FnOnce(&mut Ranges, &mut Moment<'_>),
    ) {
        let mut at = Moment {
            time_ns: self.clock.now(),
            stream: &mut self.stream,
            is_paused,
        };
        change(&mut self.ranges, &mut at);
    }

    /// Records the thread's name, if that has changed.
    fn note_name(&mut self) {
        let mut system = [0u8; 17];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, system.as_mut_ptr()) };
        let system = CStr::from_bytes_until_nul(&system).unwrap_or_default();
        let name = GIVEN_NAME.get().unwrap_or(system).to_string_lossy();
        if self.name != name {
            self.name = name.into_owned();
            self.stream.fact(&Fact::ThreadName(self.name.clone()));
        }
    }
}

/// Has the recording call this thread so, whatever the system calls it.
pub(crate) fn name_thread(name: &'static CStr) {
    GIVEN_NAME.set(Some(name));
    note_name();
}

/// A thread with no records gets none for its name.
fn note_name() {
    if let Some(mut output) = OUTPUT.get().and_then(|it| Handle(it).borrow()) {
        uninterrupted(|| output.note_name());
    }
}

/// Records what the thread has put off.
fn finish_thread() {
    note_name();
    if let Some(mut output) = OUTPUT.get().and_then(|it| Handle(it).borrow()) {
        uninterrupted(|| output.with_ranges(true, Ranges::catch_up));
    }
}

thread_local! {
    // It has no destructor, so it is still there for the calls of destructors and exit handlers.
    static OUTPUT: Cell<Option<&'static RefCell<Output>>> = const { Cell::new(None) };
    static GIVEN_NAME: Cell<Option<&'static CStr>> = const { Cell::new(None) };
}

/// Unmaps a thread's chunk when the thread ends. Other destructors make calls too: a key's runs after
/// those of thread-locals, and again if a later call sets it again.
static OWNER: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// # Safety
///
/// `slot` must be what `open` has claimed on this thread, which has left all its calls.
unsafe extern "C" fn close(slot: *mut c_void) {
    level_zero::os::catch_panic(finish_thread);
    OUTPUT.set(None);
    // SAFETY: slots are never freed. The output came from a `Box`, and only this thread used it.
    uninterrupted(|| unsafe {
        let slot = &*slot.cast::<Slot<AtomicPtr<RefCell<Output>>>>();
        drop(Box::from_raw(
            slot.get().swap(std::ptr::null_mut(), Relaxed),
        ));
        slot.release();
    });
}

pub(crate) fn start(config: Config) -> Result<&'static Config, Box<dyn Error>> {
    extern "C" fn forked() {
        // The parent's chunks are shared memory, and its locks may be held by threads that are gone.
        // A call that is in progress still has the output, so that stays borrowed for good.
        std::mem::forget(OUTPUT.take().map(RefCell::try_borrow_mut));
        Process::begin();
    }
    fn ended() {
        if let Some(Some(file)) = Process::current().and_then(|it| it.file.get()) {
            // A signal handler has called `exit`. If it interrupted a hook, no hook sees this thread any more.
            if level_zero::is_inside_call() {
                file.note(Loss::ExitInCall);
            }
            finish_thread();
            file.mark_ended();
        }
    }

    let control = Arc::new(Control::open(&config.control).or_else(|_| Control::unshared())?);
    LAUNCH
        .set((config, control))
        .map_err(|_| "this process is being recorded already")?;
    Process::begin();
    crate::clock::start();
    // SAFETY: the library stays loaded, the handler is sound at any time, and only `open` sets the key.
    unsafe {
        let mut key = 0;
        if libc::pthread_key_create(&mut key, Some(close)) == 0 {
            OWNER.get_or_init(|| key);
        }
        libc::pthread_atfork(None, None, Some(forked));
    }
    at_exit(ended);
    Ok(&LAUNCH.wait().0)
}

pub(crate) fn has_started() -> bool {
    LAUNCH.get().is_some()
}

/// This process's file, which is made on first use.
pub(crate) fn file() -> Option<&'static Arc<ProcessFile>> {
    let (config, control) = LAUNCH.get()?;
    let cell = &Process::current()?.file;
    let create = || {
        ProcessFile::create(config, Arc::clone(control))
            .ok()
            .map(Arc::new)
    };
    let file = cell
        .get()
        .unwrap_or_else(|| uninterrupted(|| cell.get_or_init(create)));
    file.as_ref()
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
    let file = file()?;
    // Allocating takes the C library's lock.
    let output = uninterrupted(|| new_output(file));
    // Now, so that the wait for the first chunk is not part of the first call's time.
    output.borrow_mut().stream.prepare(now());
    OUTPUT.set(Some(output));
    note_name();
    Some(output)
}

fn new_output(file: &Arc<ProcessFile>) -> &'static RefCell<Output> {
    let output = Output {
        stream: Stream::new(Arc::clone(file), thread_id()),
        clock: Clock::new(),
        command: Command::default(),
        reasons: Reasons::default(),
        metrics: Known::default(),
        ranges: Ranges::default(),
        #[cfg(target_arch = "x86_64")]
        stacks: None,
        name: String::new(),
    };
    let output = Box::into_raw(Box::new(RefCell::new(output)));
    let slot = OUTPUTS.claim();
    slot.get().store(output, Relaxed);
    // SAFETY: the key is never deleted, and `close` forgets the reference before it frees the box.
    unsafe {
        if let Some(&key) = OWNER.get() {
            libc::pthread_setspecific(key, std::ptr::from_ref(slot).cast());
        }
        &*output
    }
}
