use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::channel;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use zetrace_format::{Error, Schema};

use crate::{BLOCK, Recorder, calls, copy_of_sample, lines};

const INIT: usize = 0;
const CHUNK_HEADER: usize = 32;

/// With a schema of one function, which is quick to open thousands of times.
fn small_recorder() -> Recorder {
    let mut schema = Schema::current();
    let mut init = schema.functions[crate::INIT].clone();
    let mut result = schema.types[init.returns].clone();
    (init.returns, init.params[0].ty, result.values) = (0, 0, Vec::new());
    (schema.functions, schema.types) = (vec![init], vec![result]);
    Recorder::with(&schema, None)
}

#[test]
fn a_cut_at_any_length_loses_only_the_tail_and_is_noticed() {
    let recorder = small_recorder();
    let (mut stream, path) = (recorder.stream(1), recorder.process().path);
    // Each line, with the length of file that holds it. Notes fill two chunks with few lines.
    let mut written = Vec::new();
    for number in 1..=14 {
        let line = calls(&mut stream, INIT, number..number + 1).remove(0);
        let bytes = fs::read(&path).unwrap();
        // The last byte of the call is its result, a zero. The header of a spare chunk may follow.
        let is_record = |&at: &usize| bytes[at] != 0 && at % BLOCK >= CHUNK_HEADER;
        written.push((line, (0..bytes.len()).rfind(is_record).unwrap() + 2));
        stream.note(&"x".repeat(if number % 7 == 3 { 3900 } else { 1 }));
    }
    drop(stream);
    let file = File::options().write(true).open(&path).unwrap();
    let whole = file.metadata().unwrap().len() as usize;
    assert!(whole > 2 * BLOCK);
    for length in (0..whole).rev() {
        file.set_len(length as u64).unwrap();
        let Ok(mut lines) = lines::read(recorder.dir.path()) else {
            assert!(length < BLOCK, "{length}");
            continue;
        };
        lines.finished.retain(|it| !it.starts_with("note"));
        let kept = written.iter().filter(|it| it.1 <= length).map(|it| &it.0);
        assert!(lines.finished.iter().eq(kept), "{length}: {lines:?}");
        assert!(!lines.damage.is_empty(), "{length}");
    }
    assert!(matches!(
        lines::read(recorder.dir.path()),
        Err(Error::Damaged { .. })
    ));
}

#[test]
fn a_lost_chunk_invents_no_call_and_spares_the_later_ones() {
    let recorder = small_recorder();
    let mut stream = recorder.stream(1);
    stream.enter(INIT, 0, |to| to.bare(1));
    stream.note(&"x".repeat(BLOCK));
    // The second chunk has the end of one call and the start of the next.
    stream.leave(1, 0, |_| {});
    stream.enter(INIT, 2, |to| to.bare(2));
    stream.note(&"x".repeat(BLOCK));
    stream.leave(3, 0, |_| {});
    let later = calls(&mut stream, INIT, 1..3);

    let file = File::options()
        .write(true)
        .open(recorder.process().path)
        .unwrap();
    file.write_all_at(&[0; 4], 2 * BLOCK as u64).unwrap();
    let lines = recorder.lines();
    assert_eq!(lines.finished[1..], later);
    assert_eq!(
        lines.damage,
        [
            "it has no chunk at byte 8192",
            "the chunk at byte 16384 follows one that is lost"
        ]
    );
}

#[test]
fn a_chunk_that_was_being_added_at_a_crash_is_no_damage() {
    let recorder = small_recorder();
    let expected = calls(&mut recorder.stream(1), INIT, 0..3);
    let file = File::options()
        .write(true)
        .open(recorder.process().path)
        .unwrap();
    file.set_len(4 * BLOCK as u64).unwrap();
    let lines = recorder.lines();
    assert_eq!((lines.finished, lines.damage), (expected, vec![]));
}

/// Counts what each thread allocates.
struct Counting;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every request on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get().saturating_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Bytes to write over a file: at random, or such as make huge numbers, deep values or other JSON.
fn garbage() -> impl Strategy<Value = Vec<u8>> {
    let run =
        (select(&b"\0\x01\x07\x7f\xff9"[..]), 1..200usize).prop_map(|(it, count)| vec![it; count]);
    let huge = (1..10usize).prop_map(|count| [vec![0xff; count], vec![1]].concat());
    prop_oneof![4 => prop::collection::vec(any::<u8>(), 1..3), 2 => (0..10u8).prop_map(|it| vec![it]), 1 => run, 1 => huge]
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damaged_files_never_panic_hang_or_take_much_memory(
        name in prop_oneof![8 => Just("sample.calls"), 1 => Just("trimmed.schema"), 1 => Just("sample.run")],
        changes in prop::collection::vec((any::<Index>(), garbage()), 1..4),
    ) {
        let dir = copy_of_sample();
        let path = dir.path().join(name);
        let mut bytes = fs::read(&path).unwrap();
        // Most of the file is padding, which no reader looks at.
        let blocks = (0..bytes.len()).step_by(BLOCK);
        let used = if name == "sample.calls" { 224 } else { BLOCK };
        let places: Vec<_> = blocks.flat_map(|at| at..bytes.len().min(at + used)).collect();
        for (place, garbage) in changes {
            bytes[*place.get(&places)..].iter_mut().zip(garbage).for_each(|(old, new)| *old = new);
        }
        fs::write(&path, bytes).unwrap();

        let (sender, allocated) = channel();
        std::thread::spawn(move || {
            let _ = lines::read(dir.path());
            drop(dir);
            sender.send(ALLOCATED.get())
        });
        let allocated = allocated.recv_timeout(Duration::from_secs(60)).expect("it panicked or hung");
        prop_assert!(allocated < 2 << 20, "{allocated} bytes");
    }
}
