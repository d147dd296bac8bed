//! Tracers in a process that may not call `membarrier`, as in some containers.

use std::sync::atomic::Ordering::SeqCst;

use level_zero::Mechanism;
use level_zero_tests::isolated;

use crate::mechanisms::{counter, run_suite};

/// For this thread, and for those that it starts.
fn refuse_membarrier() {
    let step = |code: u32, k: u32, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(
            libc::BPF_JMP | libc::BPF_JEQ,
            libc::SYS_membarrier as u32,
            1,
        ),
        step(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            0,
        ),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    // SAFETY: the kernel copies the filter, and the other calls touch no memory.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        let mode = libc::SECCOMP_MODE_FILTER;
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &filter), 0);
        assert_eq!(libc::syscall(libc::SYS_membarrier, 0, 0, 0), -1);
    }
}

#[test]
fn the_suite_passes_without_membarrier() {
    let body = || {
        refuse_membarrier();
        run_suite(crate::in_process(), Mechanism::Wrappers);
    };
    isolated("from the start", |run| run, body);
}

#[test]
fn a_tracer_still_ends_if_membarrier_is_taken_away() {
    let body = || {
        let (lz, (builder, count)) = (crate::in_process(), counter());
        let driver = lz.drivers().unwrap()[0];
        let call = move || std::thread::spawn(move || driver.api_version().unwrap()).join();
        let tracer = builder.attach(&lz).unwrap();
        call().unwrap();
        refuse_membarrier();
        drop(tracer);
        call().unwrap();
        assert_eq!(count.load(SeqCst), 1);
    };
    isolated("later", |run| run, body);
}
