//! Writing recordings and reading them back, whole and damaged.

mod damage;
mod lines;
mod metrics;
mod polls;
mod round_trip;
mod sample;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use level_zero_api::ApiId;
use tempfile::TempDir;
use zetrace_format::write::{ProcessFile, Stream};
use zetrace_format::{Config, Control, Process, Recording, Schema};

const BLOCK: usize = 4096;
const INIT: usize = ApiId::zeInit.index();

/// A recording of this process.
struct Recorder {
    dir: TempDir,
    file: Arc<ProcessFile>,
}

impl Recorder {
    fn new(max_size: Option<u64>) -> Self {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::current);
        Self::with(&SCHEMA, max_size)
    }

    fn with(schema: &Schema, max_size: Option<u64>) -> Self {
        let (dir, mut config) = (tempfile::tempdir().unwrap(), Config::default());
        config.schema = schema.store(dir.path()).unwrap();
        (config.dir, config.max_size) = (dir.path().into(), max_size);
        let file = ProcessFile::create(&config, Control::unshared().unwrap().into());
        Self {
            dir,
            file: file.unwrap().into(),
        }
    }

    fn stream(&self, thread: u32) -> Stream {
        Stream::new(Arc::clone(&self.file), thread)
    }

    fn process(&self) -> Process {
        let recording = Recording::open(self.dir.path()).unwrap();
        recording.process(&recording.process_files()[0]).unwrap()
    }

    fn lines(&self) -> lines::Lines {
        lines::read(self.dir.path()).unwrap()
    }
}

/// Records a call for each number, and gives the lines of those that found room.
fn calls(stream: &mut Stream, init: usize, numbers: Range<u64>) -> Vec<String> {
    let call = |number: u64| {
        let (start, end) = (number * 1000, number * 1000 + number % 700);
        stream.enter(init, start, |to| to.bare(number)).then(|| {
            stream.leave(end, 0, |_| {});
            format!("zeInit({number}) {start}..{end} = 0x0")
        })
    };
    numbers.filter_map(call).collect()
}

fn sample_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/version-1")
}

fn copy_of_sample() -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in sample_dir().read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}
