//! The environment that a child gets. It may have lost zetrace's library, or all of zetrace's variables.
//!
//! A script that replaces `LD_PRELOAD`, as one does to choose an allocator, gets our library added again.
//! A clean environment is the program's choice and stays clean, so the launcher is told of that child.
//!
//! This may run in the child of a `vfork`, so it neither allocates nor locks.

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use zetrace_format::Config;
use zetrace_format::write::unnoticed;

use crate::launch::{path_at, private_file};

/// Null, or strings that end with a null pointer.
pub(crate) type List = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// An environment with more variables, or with a longer `LD_PRELOAD`, is left as it is.
const MAX_VARIABLES: usize = 1024;
const MAX_PRELOAD: usize = 2048;

struct Paths {
    library: CString,
    unrecorded_link: CString,
}

/// There are none in a process that belongs to no launch.
static PATHS: OnceLock<Paths> = OnceLock::new();

/// This process's variables. It is null until the C library has started.
pub(crate) fn current() -> List {
    unsafe extern "C" {
        static mut environ: List;
    }
    // SAFETY: the list is not followed.
    unsafe { environ }
}

pub(crate) fn prepare() {
    let c_path = |path: PathBuf| CString::new(path.into_os_string().into_vec()).unwrap_or_default();
    PATHS.get_or_init(|| Paths {
        library: c_path(path_at(prepare as *const c_void as usize)),
        unrecorded_link: c_path(private_file(Config::UNRECORDED_LINK)),
    });
}

/// What a list of variables has of zetrace's.
struct Found<'a> {
    has_config: bool,
    has_library: bool,
    preload: &'a [u8],
}

impl Found<'_> {
    /// # Safety
    ///
    /// As for [`entries`].
    unsafe fn new(variables: List, paths: &Paths) -> Self {
        let (mut has_config, mut preload) = (false, &b""[..]);
        // SAFETY: the caller's promise.
        for entry in unsafe { entries(variables) }.map(CStr::to_bytes) {
            let rest = entry.strip_prefix(Config::VARIABLE.as_bytes());
            has_config |= rest.is_some_and(|rest| rest.starts_with(b"="));
            // The linker takes the last.
            preload = entry.strip_prefix(PRELOAD).unwrap_or(preload);
        }
        let mut libraries = preload.split(|byte| b": ".contains(byte));
        Self {
            has_config,
            has_library: libraries.any(|it| it == paths.library.to_bytes()),
            preload,
        }
    }
}

/// Has `start` start the program `file`, with these variables and our library if that can be done.
///
/// # Safety
///
/// As for [`entries`], and `file` must be null or a string.
pub(crate) unsafe fn with_library<T>(
    file: *const c_char,
    variables: List,
    start: impl FnOnce(List) -> T,
) -> T {
    let Some(paths) = PATHS.get() else {
        return start(variables);
    };
    // SAFETY: the caller's promise, and our path is a string.
    unsafe {
        let found = Found::new(variables, paths);
        if found.has_config && found.has_library {
            return start(variables);
        }
        let separator = &b":"[..found.preload.len().min(1)];
        let library = paths.library.as_bytes_with_nul();
        let entry = [PRELOAD, found.preload, separator, library];
        if found.has_config
            && entries(variables).count() + 2 <= MAX_VARIABLES
            && entry.iter().map(|it| it.len()).sum::<usize>() <= MAX_PRELOAD
            && libc::access(paths.library.as_ptr(), libc::R_OK) == 0
        {
            return with_preload(variables, entry, start);
        }
        // A search of `PATH` tries files that do not exist.
        if !file.is_null()
            && (libc::strchr(file, b'/'.into()).is_null() || libc::access(file, libc::X_OK) == 0)
        {
            report_unrecorded(CStr::from_ptr(file), paths);
        }
    }
    start(variables)
}

/// Reports the shell of `system` or `popen`, which gets this process's variables as they are.
pub(crate) fn check_shell() {
    let Some(paths) = PATHS.get() else {
        return;
    };
    // SAFETY: the C library is about to read the same list.
    let found = unsafe { Found::new(current(), paths) };
    if !(found.has_config && found.has_library) {
        report_unrecorded(c"/bin/sh", paths);
    }
}

/// Making a link takes no descriptor. The link names the first such program of the launch.
fn report_unrecorded(program: &CStr, paths: &Paths) {
    // SAFETY: both are strings.
    unnoticed(|| unsafe { libc::symlink(program.as_ptr(), paths.unrecorded_link.as_ptr()) });
}

/// # Safety
///
/// The list must be null, or be of strings that last and end with null.
unsafe fn entries<'a>(list: List) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: the caller's promise.
    (0..).map_while(move |index| unsafe {
        let entry = *list.as_ref().and_then(|_| list.add(index).as_ref())?;
        (!entry.is_null()).then(|| CStr::from_ptr(entry))
    })
}

/// Gives `start` the variables, with `parts` joined in the place of `LD_PRELOAD`.
///
/// # Safety
///
/// As for [`entries`], and both limits must be kept.
// Apart, so that the usual call needs little stack.
#[inline(never)]
unsafe fn with_preload<T>(variables: List, parts: [&[u8]; 4], start: impl FnOnce(List) -> T) -> T {
    let mut entry = [0; MAX_PRELOAD];
    let bytes = parts.into_iter().flatten();
    entry
        .iter_mut()
        .zip(bytes)
        .for_each(|(to, from)| *to = *from);
    // SAFETY: the caller's promise.
    let others = unsafe { entries(variables) }.filter(|it| !it.to_bytes().starts_with(PRELOAD));
    let mut list = [std::ptr::null(); MAX_VARIABLES];
    let all = others.map(CStr::as_ptr).chain([entry.as_ptr().cast()]);
    list.iter_mut().zip(all).for_each(|(to, from)| *to = from);
    start(list.as_ptr())
}
