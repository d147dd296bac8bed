//! The *stack* is Intel's real software, as `cargo xtask stack` installs it, one *part* at a time. None of it needs a GPU.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{Missing, Run};

/// The releases of the loader in the part `loaders`, oldest first.
pub const LOADERS: [&str; 5] = ["1.8.12", "1.9.9", "1.21.2", "1.29.0", "1.33.1"];
/// The Windows target of the part `targets`.
pub const WINDOWS: &str = "x86_64-pc-windows-msvc";
/// The 32-bit target of the part `targets`.
pub const THIRTY_TWO_BIT: &str = "i686-unknown-linux-gnu";

const SYSTEM_LIBRARIES: &str = "intel/usr/lib/x86_64-linux-gnu";

/// Where the stack is, or would be, installed.
pub fn dir() -> PathBuf {
    let var = |name| env::var_os(name).filter(|value| !value.is_empty());
    let dir = var("LEVEL_ZERO_STACK").map_or_else(
        || {
            let home = || env::home_dir().unwrap_or_default().join(".cache");
            let cache = var("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
            cache.join("level-zero-rs/stack")
        },
        PathBuf::from,
    );
    // Tests run in many folders, so a relative path needs one meaning.
    crate::root().join(dir)
}

/// The file whose presence says that a part was installed to the end.
pub fn marker(part: &str) -> PathBuf {
    dir().join(format!("{part}.done"))
}

/// The stack's folder, if `name` is installed in it.
pub fn part(name: &str) -> Result<PathBuf, Missing> {
    let found = marker(name).exists().then(dir);
    found.ok_or_else(|| Missing::new(format!("`cargo xtask stack {name}`")))
}

/// A release of Intel's loader, with its tracing and validation layers. See [`Run::loader`].
#[derive(Clone, Debug)]
pub struct Loader {
    /// One of [`LOADERS`].
    pub version: &'static str,
    /// The folder of its libraries.
    pub lib: PathBuf,
}

impl Loader {
    /// The loader's own library.
    pub fn library(&self) -> PathBuf {
        self.lib.join("libze_loader.so.1")
    }
}

/// All five loaders, oldest first.
pub fn loaders() -> Result<Vec<Loader>, Missing> {
    LOADERS.into_iter().map(loader).collect()
}

/// One of [`LOADERS`].
pub fn loader(version: &'static str) -> Result<Loader, Missing> {
    assert!(LOADERS.contains(&version), "no loader {version}");
    let lib = part("loaders")?.join("loaders").join(version).join("lib");
    Ok(Loader { version, lib })
}

/// One of Intel's GPU drivers, set up to discard submitted work. See [`Run::real_driver`].
///
/// No data moves and no event is signalled, so never wait on it without a timeout.
#[derive(Clone, Debug)]
pub struct RealDriver {
    /// `current` or `legacy`.
    pub name: &'static str,
    /// The driver's library.
    pub library: PathBuf,
    pub(crate) system: PathBuf,
    hardware: &'static [(&'static str, &'static str)],
}

impl RealDriver {
    /// Debian unstable's driver, acting as a Ponte Vecchio.
    pub fn current() -> Result<Self, Missing> {
        let hardware = &[
            ("ProductFamilyOverride", "pvc"),
            ("HardwareInfoOverride", "2x4x8"),
        ];
        Self::new("current", "libze_intel_gpu.so.1", hardware)
    }

    /// Release 24.35, acting as a Skylake. It still has `zetTracerExp`.
    pub fn legacy() -> Result<Self, Missing> {
        let hardware = &[
            ("ProductFamilyOverride", "skl"),
            ("HardwareInfoOverride", "1x3x8"),
            ("ForcePreemptionMode", "1"),
        ];
        Self::new("legacy", "libze_intel_gpu_legacy1.so.1", hardware)
    }

    fn new(
        name: &'static str,
        file: &str,
        hardware: &'static [(&'static str, &'static str)],
    ) -> Result<Self, Missing> {
        let system = part("intel")?.join(SYSTEM_LIBRARIES);
        let library = system.join(file);
        Ok(Self {
            name,
            library,
            system,
            hardware,
        })
    }

    pub(crate) fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        // Receiver 5 discards work. Receivers 2 and 4 would connect to a simulator's socket.
        let no_gpu = [
            ("NEOReadDebugKeys", "1"),
            ("SetCommandStreamReceiver", "5"),
            ("UseAubStream", "0"),
            ("NEO_CACHE_PERSISTENT", "0"),
        ];
        no_gpu.into_iter().chain(self.hardware.iter().copied())
    }
}

/// Both real drivers: the current one, then the legacy one.
pub fn real_drivers() -> Result<[RealDriver; 2], Missing> {
    Ok([RealDriver::current()?, RealDriver::legacy()?])
}

/// The folder of `ze_api.h` from loader 1.32, which matches [`crate::spec::OF_HEADERS`].
pub fn headers() -> Result<PathBuf, Missing> {
    Ok(part("intel")?.join("intel/usr/include/level_zero"))
}

/// The folder of `ze_api.h` from loader 1.8.12, which has API 1.4.
pub fn old_headers() -> Result<PathBuf, Missing> {
    Ok(part("loaders")?.join("loaders/1.8.12/usr/include/level_zero"))
}

/// Compiles C text against [`headers`] and those in `tests/programs`, and returns the program, which is placed in `dir`.
///
/// The program starts under any of the loaders, and fails only on a call that its loader lacks.
#[track_caller]
pub fn compile_c(source: &str, dir: &Path) -> Result<PathBuf, Missing> {
    compile_c_with(source, dir, &[])
}

/// As [`compile_c`], with more arguments for the compiler.
#[track_caller]
pub fn compile_c_with(
    source: &str,
    dir: &Path,
    more: &[&std::ffi::OsStr],
) -> Result<PathBuf, Missing> {
    let (cc, headers) = (crate::program("cc")?, headers()?);
    let newest = loader(LOADERS[LOADERS.len() - 1])?;
    let (file, program) = (dir.join("main.c"), dir.join("main"));
    std::fs::write(&file, source).expect("cannot write the C source");
    Run::new(cc)
        .args(["-O2", "-Wall", "-Werror", "-pthread", "-isystem"])
        .args([headers, file, newest.library()])
        .args(more)
        .arg("-iquote")
        .arg(crate::root().join("tests/programs"))
        .args(["-Wl,-z,lazy,--allow-shlib-undefined", "-o"])
        .arg(&program)
        .success();
    Ok(program)
}

/// Compiles C text as a driver that replaces some functions of the driver `base`. See `over_softgpu.h`.
#[track_caller]
pub fn compile_driver(source: &str, base: &Path, dir: &Path) -> Result<PathBuf, Missing> {
    let (cc, headers) = (crate::program("cc")?, headers()?);
    let (file, library) = (dir.join("driver.c"), dir.join("libdriver.so"));
    std::fs::write(&file, source).expect("cannot write the C source");
    Run::new(cc)
        .args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC"])
        .args(["-Wl,-Bsymbolic,--no-as-needed", "-isystem"])
        .args([&headers, &file, base])
        .arg("-iquote")
        .arg(crate::root().join("tests/programs"))
        .arg("-o")
        .arg(&library)
        .success();
    Ok(library)
}

/// Prepares to run Python text that may import `dpctl` (SYCL) or `pyzes`, or load Intel's PTI.
///
/// SYCL also needs [`Run::loader`], with 1.21.2 or newer.
pub fn python(script: &str) -> Result<Run, Missing> {
    let clients = part("clients")?.join("clients");
    Ok(Run::new(clients.join("bin/python"))
        .args(["-I", "-c", script])
        .libraries(clients.join("lib"))
        .env("ONEAPI_DEVICE_SELECTOR", "level_zero:*"))
}

/// As [`python`], for text that may also import `dpnp` and `ittapi`.
pub fn python_with_dpnp(script: &str) -> Result<Run, Missing> {
    part("dpnp")?;
    python(script)
}

/// An OpenCL runtime for the CPU. See [`Run::opencl`].
#[derive(Clone, Debug)]
pub struct OpenCl {
    /// `pocl` or `intel`.
    pub name: &'static str,
    /// The runtime's own library.
    pub library: PathBuf,
}

impl OpenCl {
    /// PoCL 7.1. Its folder also has an OpenCL loader, `libOpenCL.so.1`.
    pub fn pocl() -> Result<Self, Missing> {
        let library = part("opencl")?.join("opencl/lib/libpocl.so.2");
        Ok(Self {
            name: "pocl",
            library,
        })
    }

    /// Intel's runtime, which comes with SYCL.
    pub fn intel() -> Result<Self, Missing> {
        let library = part("clients")?.join("clients/lib/libintelocl.so");
        Ok(Self {
            name: "intel",
            library,
        })
    }
}

/// Prepares to run a program of Debian unstable, on the C library of that release.
fn unstable(program: &Path, libraries: &[&Path]) -> Result<Run, Missing> {
    let system = part("intel")?.join(SYSTEM_LIBRARIES);
    let search =
        env::join_paths(libraries.iter().chain([&&*system])).expect("a folder's name has a colon");
    let linker = Run::new(system.join("ld-linux-x86-64.so.2"));
    Ok(linker.arg("--library-path").arg(search).arg(program))
}

/// Compiles OpenCL C with Intel's `ocloc`, and returns the SPIR-V, which is placed in `dir` as `NAME.spv`.
#[track_caller]
pub fn compile_spirv(name: &str, source: &str, dir: &Path) -> Result<PathBuf, Missing> {
    let programs = part("compiler")?.join("intel/usr/bin");
    let mut names = crate::files(&programs).into_iter();
    let ocloc = names.find(|it| it.to_string_lossy().starts_with("ocloc"));
    let file = dir.join(format!("{name}.cl"));
    std::fs::write(&file, source).expect("cannot write the OpenCL C source");
    unstable(&programs.join(ocloc.expect("the part has no ocloc")), &[])?
        .args([
            "compile",
            "-device",
            "pvc",
            "-spv_only",
            "-output_no_suffix",
        ])
        .args(["-options", "-cl-std=CL2.0", "-output", name, "-file"])
        .arg(&file)
        .dir(dir)
        .success();
    Ok(file.with_extension("spv"))
}

/// Prepares to run Debian unstable's `lstopo`, with its plugins and that release's loader.
pub fn lstopo() -> Result<Run, Missing> {
    let root = part("hwloc")?.join("hwloc/usr");
    let libraries = root.join("lib/x86_64-linux-gnu");
    let run = unstable(&root.join("bin/lstopo-no-graphics"), &[&libraries])?;
    Ok(run.env("HWLOC_PLUGINS_PATH", libraries.join("hwloc")))
}

/// Loads a trace into Perfetto's trace processor, and returns the one text that `sql` selects.
#[track_caller]
pub fn perfetto_query(trace: &Path, sql: &str) -> Result<String, Missing> {
    let dir = part("perfetto")?.join("perfetto");
    let script = crate::root().join("tests/programs/trace_processor.js");
    let node = Run::new(dir.join("bin/node")).arg("--liftoff-only");
    Ok(node.args([&script, &dir, trace]).arg(sql).success().stdout)
}

/// The rows of each query, which is its columns and what follows `from`, as Perfetto reads a trace.
///
/// # Panics
///
/// If the processor has found any fault in the file.
#[track_caller]
pub fn perfetto_rows<const N: usize>(
    file: &Path,
    queries: [(&str, &str); N],
) -> Result<[Value; N], Missing> {
    let faults = (
        "name",
        "stats where value > 0 and (severity != 'info' or name regexp 'error|flow')",
    );
    let select = |(columns, from): &(&str, &str)| {
        format!(
            "json((select json_group_array(json(r)) from (select json_array({columns}) as r from {from})))"
        )
    };
    let all: Vec<_> = queries.iter().chain([&faults]).map(select).collect();
    let text = perfetto_query(file, &format!("select json_array({})", all.join(", ")))?;
    let mut rows: Value = serde_json::from_str(&text).expect("the answer is JSON");
    assert_eq!(rows[N], json!([]), "{file:?}");
    Ok(std::array::from_fn(|index| rows[index].take()))
}

/// A program of the part `tools`, such as `actionlint`.
pub fn tool(name: &str) -> Result<PathBuf, Missing> {
    Ok(part("tools")?.join("tools/bin").join(name))
}

/// The release of the compiler in use, such as `1.95.0`.
pub fn rustc_release() -> String {
    let version = rustc(&["--version"]);
    let release = version.split(' ').nth(1);
    release.expect("rustc names its release").to_owned()
}

/// The toolchain's own sysroot, if `rustup target add` has put `target` there.
pub fn toolchain_sysroot(target: &str) -> Option<PathBuf> {
    let sysroot = PathBuf::from(rustc(&["--print", "sysroot"]));
    has_target(&sysroot, target).then_some(sysroot)
}

/// The sysroot that the part `targets` fills for the compiler in use.
pub fn private_sysroot() -> PathBuf {
    dir().join("targets").join(rustc_release())
}

/// A sysroot in which `no_std` crates can be checked for [`WINDOWS`] or [`THIRTY_TWO_BIT`].
pub fn sysroot(target: &str) -> Result<PathBuf, Missing> {
    let private = || {
        let sysroot = part("targets").ok().map(|_| private_sysroot())?;
        has_target(&sysroot, target).then_some(sysroot)
    };
    toolchain_sysroot(target).or_else(private).ok_or_else(|| {
        Missing::new(format!(
            "`rustup target add {target}` or `cargo xtask stack targets`"
        ))
    })
}

fn has_target(sysroot: &Path, target: &str) -> bool {
    sysroot.join("lib/rustlib").join(target).is_dir()
}

fn rustc(args: &[&str]) -> String {
    let outcome = Run::new("rustc").args(args).dir(crate::root()).success();
    outcome.stdout.trim().to_owned()
}
