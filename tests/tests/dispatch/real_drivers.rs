//! Intel's drivers, which here discard the work that they are given.

use std::ffi::{CString, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::{env, fs};

use level_zero::api::{API_VERSION, RawFn};
use level_zero::{ApiId, Error, LevelZero, Route, query, ze};
use level_zero_tests::build::{self, Artefact};
use level_zero_tests::stack::{self, RealDriver};
use level_zero_tests::{Run, files, isolated, need, root, scratch};

use crate::rig::{self, LaunchWithArguments, Objects, address};

#[test]
fn examples_run_on_both_drivers() {
    let expected = [("26.27", "table"), ("24.35", "missing")];
    for (driver, (release, route)) in need!(stack::real_drivers()).iter().zip(expected) {
        let devices = format!("release {release}\n  launch with arguments: {route}\n  GPU: Intel");
        for (example, text) in [
            ("devices", devices.as_str()),
            ("count", " 1 zeDeviceGetProperties\n"),
            ("residency", "resident: 1048576 bytes in "),
        ] {
            let run = Run::new(build::debug(Artefact::Example(example)));
            let outcome = run.real_driver(driver).output();
            // With no device, a driver has nowhere to make memory resident.
            let is_refused =
                outcome.stdout.ends_with(": ERROR_UNINITIALIZED\n") && example == "residency";
            assert!(
                outcome.status.success() || is_refused && outcome.status.code() == Some(1),
                "{outcome}"
            );
            assert!(outcome.stdout.contains(text), "{outcome}");
        }
    }
}

#[test]
fn each_example_is_under_60_lines() {
    let dir = root().join("runtime/examples");
    for file in files(&dir) {
        let lines = fs::read_to_string(dir.join(&file)).unwrap().lines().count();
        assert!(lines < 60, "{} has {lines} lines", file.display());
    }
}

#[test]
fn driver_with_no_device_is_a_failed_init() {
    for driver in need!(stack::real_drivers()) {
        for loader in rig::loaders_and_none() {
            let case = format!("{} under {}", driver.name, rig::name(&loader));
            // It is to use hardware, and only what is at an address that no device has.
            let setup = |run| {
                let run = rig::under(run, &loader).real_driver(&driver);
                run.env("SetCommandStreamReceiver", "0")
                    .env("FilterBdfPath", "ffff:ff:1f.7")
            };
            isolated(case, setup, || {
                let error = rig::load(&loader).unwrap_err();
                assert!(matches!(error, Error::InitFailed(_)), "{error}");
            });
        }
    }
}

/// The driver's tables, less the launch.
fn without_the_launch(id: ApiId) -> Option<RawFn> {
    type Getter = unsafe extern "C" fn(ze::ApiVersion, *mut Option<RawFn>) -> ze::Result;
    let (table, slot) = id
        .slot()
        .filter(|_| id != ApiId::zeCommandListAppendLaunchKernelWithArguments)?;
    let (file, mut slots) = (CString::new(&*rig::driver_files()[0]).unwrap(), [None; 512]);
    // SAFETY: the file is a driver, a getter has this type, and no table is this long.
    unsafe {
        let getter = libc::dlsym(
            libc::dlopen(file.as_ptr(), libc::RTLD_LAZY),
            table.getter().as_ptr(),
        );
        let getter = std::mem::transmute::<*mut c_void, Option<Getter>>(getter)?;
        getter(API_VERSION.into(), slots.as_mut_ptr())
            .check()
            .ok()?;
    }
    slots[slot]
}

const KERNEL: &str = "
    kernel void mix(global int *out, local int *tile, int n, char tiny) {
        tile[get_local_id(0)] = n + tiny;
        barrier(CLK_LOCAL_MEM_FENCE);
        out[get_global_id(0)] = tile[1];
    }";

/// No kernel runs, but the driver reports the local memory, and prints each buffer that it is given.
#[test]
fn emulated_launch_sets_what_the_drivers_own_does() {
    let driver = need!(RealDriver::current());
    let tools = need!(stack::part("intel")).join("intel/usr/bin");
    let ocloc = files(&tools)
        .into_iter()
        .find(|it| it.to_string_lossy().starts_with("ocloc"));
    let (ocloc, dir) = (tools.join(ocloc.unwrap()), scratch());
    // On Tiger Lake the kernel reaches its buffer through a surface.
    for (device, shape, sizes) in [
        ("pvc", "2x4x8", [8, 0, 4, 1]),
        ("tgllp", "1x6x16", [0, 0, 4, 1]),
    ] {
        for route in [Route::Table, Route::Emulated] {
            let setup = |run: Run| {
                let code = dir.path().join(format!("{device}.bin"));
                if !code.exists() {
                    fs::write(dir.path().join("mix.cl"), KERNEL).unwrap();
                    let compile = Run::new(&ocloc).real_driver(&driver).dir(dir.path());
                    let compile = compile.args(["compile", "-file", "mix.cl", "-output_no_suffix"]);
                    compile
                        .args(["-device", device, "-output", device])
                        .success();
                    drop_buffer_address(&code);
                }
                let run = run
                    .real_driver(&driver)
                    .env("ProductFamilyOverride", device)
                    .env("HardwareInfoOverride", shape);
                run.env("PrintL0SetKernelArg", "1").env("KERNEL_CODE", code)
            };
            let case = format!("{route} on {device}");
            if let Some(outcome) = isolated(case, setup, || launch_mix(route, sizes)) {
                let buffer = outcome
                    .stderr
                    .lines()
                    .find_map(|it| it.strip_prefix("buffer "));
                let given = format!("index : 0 requested address : {}", buffer.unwrap());
                assert!(outcome.stderr.contains(&given), "{outcome}");
            }
        }
    }
}

/// This compiler also asks for the address behind a surface. Blanks that out of the binary's YAML.
fn drop_buffer_address(file: &Path) {
    let mut code = fs::read(file).unwrap();
    if let Some(at) = code.windows(14).position(|it| it == b"buffer_address") {
        let start = code[..at].iter().rposition(|&it| it == b'-').unwrap();
        let end = at + code[at..].iter().position(|&it| it == b'-').unwrap();
        let entry = code[start..end].iter_mut();
        entry.filter(|it| **it != b'\n').for_each(|it| *it = b' ');
    }
    fs::write(file, code).unwrap();
}

fn launch_mix(route: Route, sizes: [u32; 4]) {
    let lz = match route {
        Route::Table => rig::load(&None),
        // SAFETY: these are the driver's own functions.
        _ => unsafe { LevelZero::from_functions(without_the_launch) },
    };
    let objects = Objects::new(lz.unwrap().drivers().unwrap()[0]);
    let Objects {
        driver,
        device,
        context,
        ..
    } = objects;
    let code = fs::read(env::var_os("KERNEL_CODE").unwrap()).unwrap();
    let kernel = objects.kernel_in(ze::ModuleFormat::NATIVE, &code, c"mix");
    let groups = ze::GroupCount {
        group_count_x: 2,
        group_count_y: 1,
        group_count_z: 1,
    };
    let size = ze::GroupSize {
        group_size_x: 32,
        group_size_y: 1,
        group_size_z: 1,
    };
    // SAFETY: the handles are this driver's, and there is a pointer for each argument.
    unsafe {
        let size_of = |index| query(|out| driver.zex_kernel_get_argument_size(kernel, index, out));
        assert_eq!([0, 1, 2, 3].map(|index| size_of(index).unwrap()), sizes);
        let list =
            query(|out| driver.ze_command_list_create(context, device, &Default::default(), out));
        let buffer = query(|out| {
            driver.ze_mem_alloc_device(context, &Default::default(), 256, 0, device, out)
        });
        let (buffer, local, n, tiny) = (buffer.unwrap(), 3072_usize, 1_i32, 2_u8);
        eprintln!("buffer {buffer:p}");
        let mut arguments = [
            address(&buffer),
            address(&local),
            address(&n),
            address(&tiny),
        ];
        let outcome = driver.ze_command_list_append_launch_kernel_with_arguments(
            list.unwrap(),
            kernel,
            groups,
            size,
            arguments.as_mut_ptr(),
            null(),
            Default::default(),
            0,
            null_mut(),
        );
        outcome.unwrap();
        let properties = query(|out| driver.ze_kernel_get_properties(kernel, out));
        assert_eq!(properties.unwrap().local_mem_size, 3072);
    }
    assert_eq!(driver.route::<LaunchWithArguments>(), route);
}

#[test]
fn current_driver_reports_an_older_api_than_its_tables_have() {
    let real = need!(RealDriver::current());
    isolated(
        "only",
        |run| run.real_driver(&real),
        || {
            let driver = rig::load(&None).unwrap().drivers().unwrap()[0];
            // SAFETY: this driver's handles start with a pointer to its tables, and those with a version.
            let tables = unsafe { **driver.handle().0.cast::<*const ze::ApiVersion>() };
            assert_eq!(driver.release().unwrap().api_version(), tables.into());
            assert_eq!(driver.api_version().unwrap().to_string(), "1.15");

            let device = driver.devices().unwrap()[0];
            let limits = device.compute_properties().unwrap();
            assert_eq!(limits.max_total_group_size, 1024);
        },
    );
}
