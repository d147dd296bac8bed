//! Running a program with a timeout and a chosen environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use crate::stack::{Loader, RealDriver};

/// A developer's own settings for loaders, drivers and SYCL must not reach a test.
const NOT_INHERITED: [&str; 9] = [
    "ZE_", "ZEL_", "ZES_", "ZET_", "SOFTGPU_", "ZETRACE_", "ONEAPI_", "SYCL_", "UR_",
];

/// A program to run. By default it has a minute, no input, and an empty working folder.
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    libraries: Vec<PathBuf>,
    real_driver: Option<RealDriver>,
    dir: Option<PathBuf>,
    timeout: Duration,
}

impl Run {
    /// Prepares to run `program`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            args: Vec::new(),
            env: Vec::new(),
            libraries: Vec::new(),
            real_driver: None,
            dir: None,
            timeout: Duration::from_secs(60),
        }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Has `tool`, such as Valgrind, start the program, with `options` before the program's name.
    pub fn under(
        mut self,
        tool: impl AsRef<OsStr>,
        options: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Self {
        let program = std::mem::replace(&mut self.program, tool.as_ref().into());
        let args = std::mem::take(&mut self.args);
        self.args(options).arg(program).args(args)
    }

    /// As [`under`](Self::under), for a tool that is also to start the dynamic linker of a [real driver](Self::real_driver).
    pub fn inside(
        self,
        tool: impl AsRef<OsStr>,
        options: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Self {
        let command = self.command();
        Self {
            program: command.get_program().into(),
            args: command.get_args().map(Into::into).collect(),
            real_driver: None,
            ..self
        }
        .under(tool, options)
    }

    /// Sets a variable. The last setting wins.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets the working folder.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Sets the time after which the program and its children are killed, and the test fails.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Searches `dir` for shared libraries, before the folders given so far.
    pub fn libraries(mut self, dir: impl Into<PathBuf>) -> Self {
        self.libraries.insert(0, dir.into());
        self
    }

    /// Makes `libze_loader.so.1` and its layers those of `loader`.
    pub fn loader(self, loader: &Loader) -> Self {
        self.libraries(&loader.lib)
    }

    /// Has the loader use exactly these driver libraries.
    pub fn drivers(self, drivers: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let paths = drivers.into_iter();
        let paths: Vec<OsString> = paths.map(|path| path.as_ref().into()).collect();
        self.env("ZE_ENABLE_ALT_DRIVERS", paths.join(OsStr::new(",")))
    }

    /// Runs on one of Intel's GPU drivers, with loader 1.32 unless [`loader`](Self::loader) says
    /// otherwise. The program must be the path of an ELF file.
    pub fn real_driver(mut self, driver: &RealDriver) -> Self {
        self.real_driver = Some(driver.clone());
        for (name, value) in driver.settings() {
            self = self.env(name, value);
        }
        self.drivers([&driver.library])
    }

    /// The bare command, for a caller that waits by itself: no timeout, and no scratch folder.
    pub fn command(&self) -> Command {
        let search = |dirs: &[PathBuf]| env::join_paths(dirs).expect("a folder's name has a colon");
        let mut command = match &self.real_driver {
            // These drivers need the C library that they were built with, hence its own `ld.so`.
            Some(driver) => {
                let mut dirs = self.libraries.clone();
                dirs.push(driver.system.clone());
                let mut command = Command::new(driver.system.join("ld-linux-x86-64.so.2"));
                command.arg("--library-path").arg(search(&dirs));
                command.arg(&self.program);
                command
            }
            None => Command::new(&self.program),
        };
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if NOT_INHERITED.iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        if !self.libraries.is_empty() {
            command.env("LD_LIBRARY_PATH", search(&self.libraries));
        }
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }

    /// Runs the program to its end, whatever its status.
    ///
    /// # Panics
    ///
    /// If it cannot start, or outlasts its timeout.
    #[track_caller]
    pub fn output(&self) -> Outcome {
        let scratch = crate::scratch();
        let mut command = self.command();
        if self.dir.is_none() {
            let dir = scratch.path().join("work");
            fs::create_dir(&dir).expect("cannot create a working folder");
            command.current_dir(dir);
        }
        // Files, since a pipe would stay open for as long as any grandchild lives.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| scratch.path().join(name));
        let create = |path| fs::File::create(path).expect("cannot create an output file");
        command.stdin(Stdio::null());
        command.stdout(create(&stdout)).stderr(create(&stderr));
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);

        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot start {command:?}: {error}"),
        };
        let in_time = ends_within(&mut child, self.timeout);
        if !in_time {
            kill_group(&mut child);
        }
        let read = |path| {
            String::from_utf8_lossy(&fs::read(path).expect("cannot read the output")).into_owned()
        };
        let outcome = Outcome {
            status: child.wait().expect("cannot wait for the child"),
            stdout: read(&stdout),
            stderr: read(&stderr),
            command: format!("{command:?}"),
        };
        assert!(in_time, "timed out after {:?}: {outcome}", self.timeout);
        outcome
    }

    /// Like [`output`](Self::output), and also panics unless the program exits with 0.
    #[track_caller]
    pub fn success(&self) -> Outcome {
        let outcome = self.output();
        assert!(outcome.status.success(), "{outcome}");
        outcome
    }
}

fn ends_within(child: &mut Child, timeout: Duration) -> bool {
    let start = Instant::now();
    while child.try_wait().expect("cannot poll the child").is_none() {
        if start.elapsed() > timeout {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    true
}

fn kill_group(child: &mut Child) {
    // SAFETY: `killpg` touches no memory. The child leads its own group and has not been reaped,
    // so the id cannot be anyone else's.
    #[cfg(unix)]
    unsafe {
        libc::killpg(child.id() as libc::pid_t, libc::SIGKILL);
    }
    let _ = child.kill();
}

/// How a program ended. `Display` shows all of it, for the message of an assertion.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// What it wrote to standard output.
    pub stdout: String,
    /// What it wrote to standard error.
    pub stderr: String,
    command: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{}", self.command, self.status)?;
        write!(f, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}
