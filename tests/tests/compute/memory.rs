//! Safe code cannot free, move or read memory that the device still uses.
//!
//! On a virtual clock the device works only while the host waits, so a missing wait cannot pass by luck.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, thread};

use level_zero::{ApiId, ze};
use level_zero_compute::{HostBuffer, SharedBuffer};
use level_zero_tests::{Run, isolated, need, program};

use crate::rig::{Rig, assert_fails, on, on_with};

const VIRTUAL: &str = "newest+clock=virtual";

fn under_valgrind(valgrind: &std::path::Path, run: Run) -> Run {
    run.under(valgrind, ["--quiet", "--error-exitcode=9"])
}

fn ones(rig: &Rig) -> HostBuffer<u32> {
    let mut buffer = HostBuffer::zeros(&rig.gpu, 64).unwrap();
    buffer.as_mut_slice().unwrap().fill(1);
    buffer
}

fn drops_wait(rig: &Rig) {
    let (stream, mut adder, mut sum) = (rig.stream(), rig.adder(), ones(rig));
    for _ in 0..2 {
        let from = stream.upload(&[2; 64]).unwrap();
        adder
            .add(&stream, from.view(..), sum.view_mut(..), 64)
            .unwrap();
    }
    let from = ones(rig);
    adder
        .add(&stream, from.view(..), sum.view_mut(..), 64)
        .unwrap();
    let before = rig.soft.executions().len();
    drop(adder);
    assert_eq!(
        rig.soft.executions().len(),
        before + 1,
        "a kernel's drop waits"
    );
    drop(stream);
    assert_eq!(sum.as_slice().unwrap(), [6; 64]);
}

fn host_access_waits(rig: &Rig) {
    let (stream, mut adder, mut from) = (rig.stream(), rig.adder(), ones(rig));
    let mut sum = SharedBuffer::zeros(&rig.gpu, 64).unwrap();
    adder
        .add(&stream, from.view(..), sum.view_mut(..), 64)
        .unwrap();
    let now = rig.soft.now();
    assert_eq!(from.as_slice().unwrap()[0], 1);
    assert_eq!(rig.soft.now(), now, "a read need not wait for a read");
    from.as_mut_slice().unwrap().fill(100);
    adder
        .add(&stream, from.view(..), sum.view_mut(..), 64)
        .unwrap();
    assert_eq!(sum.as_mut_slice().unwrap(), [101; 64]);
}

fn slices_may_end_at_once(rig: &Rig) {
    let (stream, mut adder, from) = (rig.stream(), rig.adder(), ones(rig));
    let mut buffer = stream.zeros(64).unwrap();
    adder
        .add(&stream, from.view(..), buffer.view_mut(..), 64)
        .unwrap();
    let mut values = vec![7; 32];
    stream.write(&values, buffer.view_mut(..32)).unwrap();
    values.fill(8);
    stream
        .write(&values[..16], buffer.view_mut(32..48))
        .unwrap();
    drop(values);
    assert_eq!(
        stream.download(&buffer).unwrap(),
        [&[7; 32][..], &[8; 16], &[1; 16]].concat()
    );
}

fn moves_and_other_threads_change_nothing(rig: &Rig) {
    let (stream, mut adder, from) = (rig.stream(), rig.adder(), ones(rig));
    let (mut first, mut second) = (ones(rig), ones(rig));
    adder
        .add(&stream, from.view(..), first.view_mut(..), 64)
        .unwrap();
    mem::swap(&mut first, &mut second);
    drop(first);
    thread::spawn(move || drop(from)).join().unwrap();
    let moved = Box::new(second);
    assert_eq!(moved.as_slice().unwrap(), [2; 64]);
}

fn a_panic_waits(rig: &Rig) {
    let (stream, mut adder, mut sum) = (rig.stream(), rig.adder(), ones(rig));
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        let from = ones(rig);
        adder
            .add(&stream, from.view(..), sum.view_mut(..), 64)
            .unwrap();
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(unwound.is_err());
    assert_eq!(sum.as_slice().unwrap(), [2; 64]);
}

fn forgetting_only_leaks(rig: &Rig) {
    let (stream, mut adder, from, mut sum) = (rig.stream(), rig.adder(), ones(rig), ones(rig));
    adder
        .add(&stream, from.view(..), sum.view_mut(..), 64)
        .unwrap();
    mem::forget((stream.record().unwrap(), sum.view_mut(..)));
    mem::forget((stream, adder));
    drop(from);
    assert_eq!(sum.as_slice().unwrap(), [2; 64]);
}

fn all_cases(rig: &Rig) {
    drops_wait(rig);
    host_access_waits(rig);
    slices_may_end_at_once(rig);
    moves_and_other_threads_change_nothing(rig);
    a_panic_waits(rig);
    crate::random::run(rig, 1);
    assert_eq!(rig.live(), ["ze_context_handle_t"]);
    forgetting_only_leaks(rig);
}

#[test]
fn every_use_waits_for_the_device() {
    on_with(VIRTUAL, |run| run, all_cases);
}

#[test]
fn valgrind_finds_no_use_of_freed_memory() {
    let valgrind = need!(program("valgrind"));
    on_with(VIRTUAL, |run| under_valgrind(&valgrind, run), all_cases);
}

/// The control: the same kernel, on memory that a raw call frees too early.
#[test]
fn valgrind_sees_a_kernel_that_reads_freed_memory() {
    let valgrind = need!(program("valgrind"));
    let setup = |run: Run| run.under(&valgrind, ["--quiet"]);
    let outcome = isolated("control", setup, || {
        let rig = Rig::new(VIRTUAL);
        let (stream, mut adder, from, mut sum) =
            (rig.stream(), rig.adder(), ones(&rig), ones(&rig));
        adder
            .add(&stream, from.view(..), sum.view_mut(..), 64)
            .unwrap();
        // SAFETY: none. Valgrind keeps freed blocks mapped, and reports the read.
        unsafe { rig.gpu.context().mem_free(from.as_ptr().cast()) }.unwrap();
        stream.synchronize().unwrap();
        mem::forget(from);
    });
    assert!(outcome.is_none_or(|it| it.stderr.contains("Invalid read")));
}

#[test]
fn what_cannot_be_waited_for_is_leaked() {
    on_with(
        VIRTUAL,
        |run| run,
        |rig| {
            let (stream, mut adder, from, mut sum) =
                (rig.stream(), rig.adder(), ones(rig), ones(rig));
            adder
                .add(&stream, from.view(..), sum.view_mut(..), 64)
                .unwrap();
            let live = rig.live();
            rig.soft
                .configure("fail=zeCommandListHostSynchronize:UNKNOWN")
                .unwrap();
            assert_fails(
                sum.as_slice(),
                &["a stream: zeCommandListHostSynchronize returned ERROR_UNKNOWN"],
            );
            drop((stream, adder, from, sum));
            assert_eq!(rig.live(), live);
        },
    );
}

#[test]
fn a_failed_append_leaves_the_earlier_ones_known() {
    on(VIRTUAL, |rig| {
        let (first, second, mut adder) = (rig.stream(), rig.stream(), rig.adder());
        let (from, mut sum) = (ones(rig), ones(rig));
        adder
            .add(&first, from.view(..), sum.view_mut(..), 64)
            .unwrap();
        rig.soft
            .fail(ApiId::zeKernelSetGroupSize, ze::Result::ERROR_UNKNOWN, 1)
            .unwrap();
        assert!(
            adder
                .add(&second, from.view(..), sum.view_mut(..), 64)
                .is_err()
        );
        assert_eq!(sum.as_slice().unwrap(), [2; 64]);
    });
}
