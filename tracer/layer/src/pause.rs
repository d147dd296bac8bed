//! Whether this process is being recorded now.
//!
//! The launcher pauses all its processes, through a flag that they share. A program can also pause
//! itself, through ITT or `PTI_ENABLE_COLLECTION`. Its own resume ends its own pause and that of
//! `--paused`, but not one that the user has asked for since.

use std::ffi::CStr;
use std::ptr::from_ref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use zetrace_format::{Config, Fact};

use crate::output;

static ALWAYS: AtomicU64 = AtomicU64::new(1);
/// The flag that decides. So the program's own pause costs a call nothing.
static FLAG: AtomicPtr<AtomicU64> = AtomicPtr::new(from_ref(&ALWAYS).cast_mut());
static IS_DETACHED: AtomicBool = AtomicBool::new(false);

pub(crate) fn start() {
    FLAG.store(
        from_ref(output::control().paused_flag()).cast_mut(),
        Relaxed,
    );
    // SAFETY: the name is a string, and a value is null or a string.
    unsafe {
        let value = libc::getenv(Config::COLLECTION_VARIABLE.as_ptr());
        if !value.is_null() {
            obey_variable(CStr::from_ptr(value));
        }
    }
}

#[inline(always)]
pub(crate) fn is_paused() -> bool {
    // SAFETY: every flag lives as long as the process.
    unsafe { &*FLAG.load(Relaxed) }.load(Relaxed) != 0
}

pub(crate) fn obey_variable(value: &CStr) {
    set_by_program(value.is_empty() || value == c"0");
}

pub(crate) fn set_by_program(is_paused: bool) {
    let flag = match is_paused || IS_DETACHED.load(Relaxed) {
        true => &ALWAYS,
        false => output::control().requested_flag(),
    };
    if !is_paused {
        output::control().note_own_resume();
    }
    let flag = from_ref(flag).cast_mut();
    if FLAG.swap(flag, Relaxed) != flag {
        output::with(|output| {
            let time_ns = output.clock.now();
            output.stream.fact(&Fact::Collection { time_ns, is_paused });
        });
    }
}

/// Pauses for good.
pub(crate) fn detach() {
    IS_DETACHED.store(true, Relaxed);
    set_by_program(true);
}
