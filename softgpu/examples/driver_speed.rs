//! Measures a driver through its own tables, with no loader, for `cargo xtask bench softgpu`.
//!
//! Usage: `driver_speed LIBRARY call|idle|kernels|growth|queues COUNT`. It prints one number.

use std::error::Error;
use std::hint::black_box;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use level_zero_api::{ApiId, Call, Dispatch, Methods, RawFn, ze};

struct Tables(Vec<Option<RawFn>>);

// SAFETY: each function came from its own slot of the driver's tables.
unsafe impl Dispatch for Tables {
    type Error = String;

    fn direct(&self, id: ApiId) -> Option<RawFn> {
        self.0[id.index()]
    }

    unsafe fn dispatch(&self, call: &mut Call<'_>) -> Result<(), String> {
        Err(format!("the driver lacks {}", call.id()))
    }

    fn error(&self, id: ApiId, status: ze::Result) -> String {
        format!("{id} gave {status}")
    }
}

/// # Safety
///
/// The file must be a Level Zero driver.
unsafe fn load(path: &str) -> Result<Methods<Tables>, libloading::Error> {
    type Getter = unsafe extern "C" fn(ze::ApiVersion, *mut Option<RawFn>) -> ze::Result;
    // SAFETY: the caller's promise. The library stays loaded, and no table has 256 slots.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(path)?));
        let find = |id: &ApiId| {
            let ((table, slot), mut slots) = (id.slot()?, [None; 256]);
            let getter = library.get::<Getter>(table.getter().to_bytes()).ok()?;
            getter(ze::ApiVersion::new(1, 6), slots.as_mut_ptr())
                .check()
                .ok()?;
            slots[slot]
        };
        Ok(Methods(Tables(ApiId::ALL.iter().map(find).collect())))
    }
}

/// The processor time of all threads in milliseconds, and the peak resident set in MB.
fn usage() -> (f64, f64) {
    // SAFETY: `rusage` is made of integers, and is valid for the write.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let ms = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    // `ru_maxrss` starts at the parent's size, which would hide growth.
    let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim_end_matches("kB")
            .trim()
            .parse::<f64>()
            .ok()
    });
    (
        ms(usage.ru_utime) + ms(usage.ru_stime),
        peak.expect("Linux tells the peak") * 1024.0 / 1e6,
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [path, measure, count] = &args[..] else {
        return Err("usage: driver_speed LIBRARY call|idle|kernels|growth|queues COUNT".into());
    };
    let count: u64 = count.parse()?;
    let (mut driver, mut device, mut context, mut list, mut module, mut kernel) =
        Default::default();

    // SAFETY: the user names a driver, and each call has live handles and pointers to locals.
    let figure = unsafe {
        let api = load(path)?;
        api.ze_init(ze::InitFlags::GPU_ONLY)?;
        api.ze_driver_get(&mut 1, &mut driver)?;
        if measure == "call" {
            let (start, mut version) = (Instant::now(), Default::default());
            for _ in 0..count {
                api.ze_driver_get_api_version(black_box(driver), &mut version)?;
            }
            println!("{}", start.elapsed().as_nanos() as f64 / count as f64);
            return Ok(());
        }

        api.ze_device_get(driver, &mut 1, &mut device)?;
        api.ze_context_create(driver, &Default::default(), &mut context)?;
        api.ze_command_list_create_immediate(context, device, &Default::default(), &mut list)?;
        let desc = ze::ModuleDesc {
            input_size: 1,
            p_input_module: &0,
            ..Default::default()
        };
        api.ze_module_create(context, device, &desc, &mut module, null_mut())?;
        let desc = ze::KernelDesc {
            p_kernel_name: c"empty".as_ptr(),
            ..Default::default()
        };
        api.ze_kernel_create(module, &desc, &mut kernel)?;
        let append = |list, count| {
            let groups = ze::GroupCount {
                group_count_x: 1,
                group_count_y: 1,
                group_count_z: 1,
            };
            for _ in 0..count {
                let no_event = ze::EventHandle::NULL;
                api.ze_command_list_append_launch_kernel(
                    list,
                    kernel,
                    &groups,
                    no_event,
                    0,
                    null_mut(),
                )?;
            }
            Ok::<(), String>(())
        };
        let finish = |list| api.ze_command_list_host_synchronize(list, u64::MAX);
        let launch = |count| append(list, count).and_then(|()| finish(list));
        launch(1000)?;
        let ((cpu, peak), start) = (usage(), Instant::now());
        match measure.as_str() {
            "kernels" => launch(count).map(|()| count as f64 / start.elapsed().as_secs_f64())?,
            "growth" => launch(count).map(|()| usage().1 - peak)?,
            // Nanoseconds for each kernel, with this many queues busy at once.
            "queues" => {
                let mut lists = vec![list; count as usize];
                for list in &mut lists {
                    api.ze_command_list_create_immediate(
                        context,
                        device,
                        &Default::default(),
                        list,
                    )?;
                }
                let (start, rounds) = (Instant::now(), 100_000 / count);
                for _ in 0..rounds {
                    lists.iter().try_for_each(|&list| append(list, 2))?;
                    lists.iter().try_for_each(|&list| finish(list))?;
                }
                start.elapsed().as_nanos() as f64 / (2 * rounds * count) as f64
            }
            "idle" => {
                std::thread::sleep(Duration::from_secs(count));
                (usage().0 - cpu) / count as f64
            }
            other => return Err(format!("no measure is called {other:?}").into()),
        }
    };
    println!("{figure}");
    Ok(())
}
