//! Recordings that are written number by number, and running `zetrace` on them.

use std::path::{Path, PathBuf};
use std::process::{Command as Launch, Output};
use std::sync::{Arc, LazyLock};

use serde_json::Value;
use tempfile::TempDir;
use zetrace_format::write::{Arguments, ProcessFile, Stream};
use zetrace_format::{
    Command, CommandKind, Config, Control, Ending, Identity, Run, Schema, Timing,
};

pub(crate) static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::current);

pub(crate) const NOT_READY: u64 = 1;
pub(crate) const DEVICE_LOST: u64 = 0x7000_0001;
pub(crate) const SUCCEEDED: Option<Ending> = Some(Ending::Exit(0));

/// Names that a terminal, a spreadsheet or a parser could take for more than text.
pub(crate) const AWKWARD: [&str; 5] = [
    "=1+1",
    "a,\"b\"",
    "\u{1b}[2Jx\ny",
    "\u{9b}1m\u{7f}",
    "-\u{202e}z",
];

pub(crate) struct Made {
    dir: TempDir,
    schema: String,
}

impl Made {
    pub(crate) fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self {
            schema: SCHEMA.store(dir.path()).unwrap(),
            dir,
        }
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Stores a launch, and gives the identity of its first process, which started at time 0.
    pub(crate) fn launch(&self, rank: Option<u32>, ending: Option<Ending>) -> Identity {
        let (mut run, mut identity) = (Run::new(vec!["app".into()]), Identity::default());
        (run.rank, run.ending) = (rank, ending);
        run.store(self.dir()).unwrap();
        (identity.run, identity.schema, identity.rank) = (run.id, self.schema.clone(), rank);
        (identity.host, identity.program, identity.pid) = ("node".into(), "app".into(), 7);
        identity
    }

    pub(crate) fn file(&self, identity: &Identity) -> Arc<ProcessFile> {
        let (mut config, control) = (Config::default(), Control::unshared().unwrap());
        config.dir = self.dir().to_owned();
        Arc::new(ProcessFile::create_as(&config, control.into(), identity).unwrap())
    }

    /// The main thread of a new launch that ends well.
    pub(crate) fn thread(&self, rank: Option<u32>) -> Stream {
        let file = self.file(&self.launch(rank, SUCCEEDED));
        file.mark_ended();
        Stream::new(file, 7)
    }

    pub(crate) fn path_of(&self, extension: &str) -> PathBuf {
        let mut paths = self.dir().read_dir().unwrap().map(|it| it.unwrap().path());
        paths
            .find(|it| it.extension().unwrap() == extension)
            .unwrap()
    }

    /// With few descriptors, which no command may need more of.
    pub(crate) fn command(&self, args: &[&str]) -> Launch {
        let mut launch = Launch::new("sh");
        launch.args([
            "-c",
            "ulimit -n 48 && exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_zetrace"),
        ]);
        launch.args(args).arg(self.dir());
        launch
    }

    /// The exit status, stdout and stderr.
    pub(crate) fn run(&self, args: &[&str]) -> (i32, String, String) {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(args).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8(it).unwrap());
        (status.code().unwrap(), stdout, stderr)
    }

    #[track_caller]
    pub(crate) fn text(&self, args: &[&str]) -> String {
        let (status, stdout, stderr) = self.run(args);
        assert_eq!(status, 0, "{stderr}");
        stdout
    }

    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[args, &["--format", "json"]].concat())).unwrap()
    }
}

pub(crate) fn function(name: &str) -> usize {
    SCHEMA
        .functions
        .iter()
        .position(|it| it.name == name)
        .unwrap()
}

pub(crate) fn ty(name: &str) -> level_zero::api::describe::Type {
    level_zero::api::describe::Type::all()
        .find(|it| it.name() == name)
        .unwrap()
}

/// Starts a call of a function whose first parameter is a handle.
pub(crate) fn enter(stream: &mut Stream, name: &str, start: u64, handle: u64) {
    assert!(stream.enter(function(name), start, |to| to.bare(handle)));
}

pub(crate) fn call(
    stream: &mut Stream,
    name: &str,
    (start, end): (u64, u64),
    handle: u64,
    result: u64,
) {
    enter(stream, name, start, handle);
    stream.leave(end, result, nothing);
}

pub(crate) fn nothing(_: &mut Arguments<'_>) {}

/// A kernel on device 0xd that took 10 ns to append, and was submitted at time 0.
pub(crate) fn kernel(name: &str, start_ns: u64, end_ns: u64) -> Command {
    let mut command = Command::default();
    (command.name, command.kind, command.thread) = (name.into(), CommandKind::Kernel, 7);
    (command.device, command.device_name) = (0xd, "GPU".into());
    (command.append_duration_ns, command.timing) = (10, Timing::Timed { start_ns, end_ns });
    command
}

pub(crate) fn submit(stream: &mut Stream, command: &Command) {
    stream.file().count_submitted(1);
    stream.command(command);
}

/// These keys of each row.
pub(crate) fn columns(rows: &Value, keys: &[&str]) -> Value {
    let pick = |row: &Value| keys.iter().map(|&key| row[key].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(pick).collect()
}
