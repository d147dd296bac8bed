//! A process with chosen drivers, and the objects that a launch needs.

use std::env;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use level_zero::{CallError, Driver, LevelZero, Route, query, ze};
use level_zero_tests::stack::{self, Loader};
use level_zero_tests::{Run, isolated};
use ze_softgpu::{Launch, SoftGpu};

pub(crate) type LaunchWithArguments = ze::CommandListAppendLaunchKernelWithArguments;

/// Every loader that the machine has, and then none.
pub(crate) fn loaders_and_none() -> Vec<Option<Loader>> {
    let loaders = stack::loaders().inspect_err(|missing| missing.skip());
    let loaders = loaders.unwrap_or_default().into_iter();
    loaders.map(Some).chain([None]).collect()
}

pub(crate) fn name(loader: &Option<Loader>) -> &'static str {
    loader.as_ref().map_or("none", |loader| loader.version)
}

pub(crate) fn under(run: Run, loader: &Option<Loader>) -> Run {
    loader.iter().fold(run, Run::loader)
}

/// The files of this process's drivers.
pub(crate) fn driver_files() -> Vec<String> {
    let files = env::var("ZE_ENABLE_ALT_DRIVERS").unwrap();
    files.split(',').map(Into::into).collect()
}

/// Opens the loader, or with none the first driver.
pub(crate) fn load(loader: &Option<Loader>) -> Result<LevelZero, level_zero::Error> {
    match loader {
        Some(_) => LevelZero::load(),
        // SAFETY: the test has named a driver.
        None => unsafe { LevelZero::load_driver(&driver_files()[0]) },
    }
}

/// Runs `body` in a process of its own, with a rig on each persona, in their order.
#[track_caller]
pub(crate) fn on(loader: &Option<Loader>, personas: &[&str], body: impl FnOnce(&[Rig])) {
    let case = format!("{personas:?} under {}", name(loader));
    let setup = |run| under(run, loader).softgpus(personas);
    isolated(case, setup, || {
        let files = driver_files();
        let start = |(file, persona)| {
            let persona = format!("{persona}+log+kernel=sum:1000:8/4/0/1+kernel=bare:1000");
            // SAFETY: the harness has built the file.
            unsafe { SoftGpu::open(file, &persona) }.unwrap()
        };
        let gpus: Vec<_> = files.iter().zip(personas).map(start).collect();
        let drivers: Vec<_> = match loader {
            Some(_) => LevelZero::load().unwrap().drivers().unwrap().to_vec(),
            None => (files.iter())
                // SAFETY: as above.
                .map(|file| unsafe { LevelZero::load_driver(file) }.unwrap())
                .map(|lz| lz.drivers().unwrap()[0])
                .collect(),
        };
        assert_eq!(drivers.len(), personas.len());
        // A loader may sort its drivers, so each is found by which one logs its call.
        let rig = |gpu: SoftGpu| {
            let calls = || gpu.calls().get("zeDriverGetApiVersion").copied();
            let answers = |driver: &&Driver| {
                let before = calls();
                driver.api_version().unwrap();
                calls() != before
            };
            let objects = Objects::new(*drivers.iter().find(answers).unwrap());
            Rig { gpu, objects }
        };
        body(&gpus.into_iter().map(rig).collect::<Vec<_>>());
    });
}

/// A route in a word, or the alias's name.
pub(crate) fn word(route: Route) -> &'static str {
    match route {
        Route::Table => "table",
        Route::ByName => "name",
        Route::Alias(alias) => alias.name(),
        Route::Emulated => "emulated",
        Route::Missing { .. } => "missing",
        _ => "unknown",
    }
}

pub(crate) struct Rig {
    pub(crate) gpu: SoftGpu,
    objects: Objects,
}

impl std::ops::Deref for Rig {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Rig {
    pub(crate) fn calls(&self, function: &str) -> u64 {
        self.gpu.calls().get(function).copied().unwrap_or(0)
    }

    pub(crate) fn launches(&self) -> Vec<Launch> {
        let executions = self.gpu.executions().into_iter();
        executions.filter_map(|it| it.launch).collect()
    }
}

/// A context and an immediate list. Nothing is ever destroyed, so every handle stays valid.
#[derive(Clone, Copy)]
pub(crate) struct Objects {
    pub(crate) driver: Driver,
    pub(crate) device: ze::DeviceHandle,
    pub(crate) context: ze::ContextHandle,
    pub(crate) list: ze::CommandListHandle,
}

impl Objects {
    pub(crate) fn new(driver: Driver) -> Self {
        let device = driver.devices().unwrap()[0].handle();
        // SAFETY: the handle is this driver's.
        let context = query(|out| unsafe {
            driver.ze_context_create(driver.handle(), &Default::default(), out)
        });
        let (context, list) = (context.unwrap(), Default::default());
        Self {
            driver,
            device,
            context,
            list,
        }
        .with_list(ze::CommandQueueMode::ASYNCHRONOUS)
    }

    pub(crate) fn with_list(self, mode: ze::CommandQueueMode) -> Self {
        let desc = ze::CommandQueueDesc {
            mode,
            ..Default::default()
        };
        // SAFETY: the handles are this driver's.
        let list = query(|out| unsafe {
            (self.driver).ze_command_list_create_immediate(self.context, self.device, &desc, out)
        });
        Self {
            list: list.unwrap(),
            ..self
        }
    }

    pub(crate) fn kernel(&self, name: &CStr) -> ze::KernelHandle {
        self.kernel_in(ze::ModuleFormat::IL_SPIRV, &[0], name)
    }

    pub(crate) fn kernel_in(
        &self,
        format: ze::ModuleFormat,
        code: &[u8],
        name: &CStr,
    ) -> ze::KernelHandle {
        let Self {
            driver,
            device,
            context,
            ..
        } = *self;
        let module = ze::ModuleDesc {
            format,
            input_size: code.len(),
            p_input_module: code.as_ptr(),
            ..Default::default()
        };
        let kernel = ze::KernelDesc {
            p_kernel_name: name.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the handles are this driver's, and the descriptors outlive the calls.
        unsafe {
            let module =
                query(|out| driver.ze_module_create(context, device, &module, out, null_mut()));
            query(|out| driver.ze_kernel_create(module.unwrap(), &kernel, out)).unwrap()
        }
    }

    pub(crate) fn event(&self) -> ze::EventHandle {
        let (driver, flags) = (self.driver, ze::EventPoolFlags::HOST_VISIBLE);
        let desc = ze::EventPoolDesc {
            flags,
            count: 1,
            ..Default::default()
        };
        // SAFETY: the handles are this driver's.
        unsafe {
            let pool =
                query(|out| driver.ze_event_pool_create(self.context, &desc, 0, null_mut(), out));
            query(|out| driver.ze_event_create(pool.unwrap(), &Default::default(), out)).unwrap()
        }
    }

    pub(crate) fn signal(&self, event: ze::EventHandle) {
        // SAFETY: the event came from `event`.
        unsafe { self.driver.ze_event_host_signal(event) }.unwrap();
    }

    pub(crate) fn ends_within(&self, event: ze::EventHandle, milliseconds: u64) -> bool {
        // SAFETY: the event came from `event`.
        unsafe { (self.driver).ze_event_host_synchronize(event, milliseconds * 1_000_000) }.is_ok()
    }

    /// Appends a kernel that takes what `sum` does, with arguments and sizes made from `seed`.
    pub(crate) fn append(
        &self,
        kernel: ze::KernelHandle,
        seed: u32,
        next: *const c_void,
        signal: ze::EventHandle,
        waits: &mut [ze::EventHandle],
    ) -> Result<(), CallError> {
        let (wide, local, byte) = (u64::from(seed) << 33, 256_usize, seed as u8);
        let mut arguments = [
            address(&wide),
            address(&seed),
            address(&local),
            address(&byte),
        ];
        let groups = ze::GroupCount {
            group_count_x: seed,
            group_count_y: 2,
            group_count_z: 3,
        };
        let size = ze::GroupSize {
            group_size_x: seed % 32 + 1,
            group_size_y: 4,
            group_size_z: 2,
        };
        // SAFETY: the handles are this driver's, and there is a pointer for each argument.
        unsafe {
            self.driver
                .ze_command_list_append_launch_kernel_with_arguments(
                    self.list,
                    kernel,
                    groups,
                    size,
                    arguments.as_mut_ptr(),
                    next,
                    signal,
                    waits.len() as u32,
                    waits.as_mut_ptr(),
                )
        }
    }

    /// Runs `sum` to its end.
    pub(crate) fn launch(&self, seed: u32) -> Result<(), CallError> {
        let done = self.event();
        self.append(self.kernel(c"sum"), seed, null(), done, &mut [])?;
        assert!(self.ends_within(done, 20_000));
        Ok(())
    }
}

pub(crate) fn address<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

/// Checks that a launch got all that [`Objects::append`] made from `seed`.
#[track_caller]
pub(crate) fn assert_made_from(launch: &Launch, seed: u32) {
    let wide = (u64::from(seed) << 33).to_ne_bytes();
    assert_eq!(
        launch.arguments,
        [&wide[..], &seed.to_ne_bytes(), &[], &[seed as u8]]
    );
    assert_eq!(launch.groups, [seed, 2, 3]);
    assert_eq!(launch.group_size, [seed % 32 + 1, 4, 2]);
}
