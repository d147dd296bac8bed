//! `zetrace run`, `needs` and `doctor`, on Intel's loaders. Nothing here runs on a GPU.

mod advice;
mod children;
mod counts;
mod folders;
mod guest;
mod jobs;
mod loaders;
mod losses;
mod newer;
mod old_drivers;
mod options;
mod pause;
mod process;
mod threads;

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::OnceLock;

use level_zero_tests::stack::{self, LOADERS, Loader};
use level_zero_tests::zetrace::Trace;
use level_zero_tests::{Missing, Run};

const POLL: &str = "zeContextGetStatus";
const HOST_ONLY: &[&str] = &["--host-only"];

fn newest_loader() -> Result<Loader, Missing> {
    stack::loader(LOADERS[LOADERS.len() - 1])
}

/// `programs/traced.c`, compiled once.
fn traced_program() -> Result<PathBuf, Missing> {
    static PROGRAM: OnceLock<Result<PathBuf, Missing>> = OnceLock::new();
    let compile = || {
        let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("traced");
        std::fs::create_dir_all(&dir).unwrap();
        stack::compile_c(include_str!("../../programs/traced.c"), &dir)
    };
    PROGRAM.get_or_init(compile).clone()
}

/// That program, under the newest loader, on the software GPU.
fn traced(words: &[&str]) -> Result<Run, Missing> {
    let run = Run::new(traced_program()?).args(words);
    Ok(run
        .loader(&newest_loader()?)
        .softgpu("newest+hidden-memory"))
}

/// Compiles C text that is linked to no loader. [`opener`] checks for the compiler and the headers.
fn compile(source: &str, file: &Path, flags: &[&str]) -> PathBuf {
    let source_file = file.with_extension("c");
    std::fs::write(&source_file, source).unwrap();
    let cc = Run::new("cc")
        .arg("-isystem")
        .arg(stack::headers().unwrap());
    cc.arg(source_file)
        .args(flags)
        .args(["-ldl", "-o"])
        .arg(file)
        .success();
    file.to_owned()
}

/// `programs/opener.c`, compiled once.
fn opener() -> Result<PathBuf, Missing> {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    level_zero_tests::program("cc")?;
    stack::headers()?;
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("opener");
    let build = || compile(include_str!("../../programs/opener.c"), &file, &[]);
    Ok(PROGRAM.get_or_init(build).clone())
}

fn polls(trace: &Trace) -> u64 {
    trace.calls().get(POLL).copied().unwrap_or(0)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// A `zetrace run` that a test talks to. Dropping it kills it, and with it the program.
struct Live(Child);

impl Live {
    fn start(run: &Run) -> Self {
        let mut command = run.command();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // `nohup`, or a shell's `&`, has the tests ignore these, and a child would inherit that.
        let heed = || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: `signal` may be called after a fork.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: it neither allocates nor locks.
        unsafe { command.pre_exec(heed) };
        Self(command.process_group(0).spawn().unwrap())
    }

    /// It reads no further than the line.
    fn line(pipe: impl Read) -> String {
        let mut line = String::new();
        BufReader::with_capacity(1, pipe)
            .read_line(&mut line)
            .unwrap();
        line.trim_end().to_owned()
    }

    fn stdout(&mut self) -> String {
        Self::line(self.0.stdout.as_mut().unwrap())
    }

    fn stderr(&mut self) -> String {
        Self::line(self.0.stderr.as_mut().unwrap())
    }

    /// Sends a line, and waits for the program to echo it.
    fn tell(&mut self, line: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert_eq!(self.stdout(), line);
    }

    fn signal(&self, signal: i32) {
        kill(self.0.id() as i32, signal);
    }

    fn finish(mut self) -> ExitStatus {
        self.0.wait().unwrap()
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn kill(pid: i32, signal: i32) {
    // SAFETY: it touches no memory.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// Waits for something that another process is about to do.
#[track_caller]
fn eventually(is_done: impl Fn() -> bool) {
    for _ in 0..400 {
        if is_done() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    panic!("it never happened");
}
