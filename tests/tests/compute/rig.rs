//! A process with the software driver linked in, and kernels that are closures.

use std::time::Duration;

use level_zero::LevelZero;
use level_zero_compute::{Gpu, Grid, Kernel, Module, Result, Stream, View, ViewMut};
use level_zero_tests::{Run, isolated};
use ze_softgpu::{Launch, SoftGpu};

/// The header of a SPIR-V module, which is enough where the kernels are defined.
pub(crate) const SPIRV: [u8; 20] = [
    3, 2, 0x23, 7, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0,
];
pub(crate) const KERNEL_TIME: Duration = Duration::from_millis(20);

pub(crate) struct Rig {
    pub(crate) soft: SoftGpu,
    pub(crate) lz: LevelZero,
    pub(crate) gpu: Gpu,
}

/// Runs `body` in a process of its own. Nothing that it has made may be left afterwards.
#[track_caller]
pub(crate) fn on(persona: &str, body: impl FnOnce(&Rig)) {
    on_with(
        persona,
        |run| run,
        |rig| {
            body(rig);
            assert_eq!(rig.live(), ["ze_context_handle_t"]);
        },
    );
}

#[track_caller]
pub(crate) fn on_with(persona: &str, setup: impl FnOnce(Run) -> Run, body: impl FnOnce(&Rig)) {
    isolated(persona, setup, || body(&Rig::new(persona)));
}

impl Rig {
    pub(crate) fn new(persona: &str) -> Self {
        let soft = SoftGpu::in_process(&format!("{persona}+log")).unwrap();
        soft.define(
            ze_softgpu::Kernel::new("add", KERNEL_TIME)
                .arguments([8, 8, 4])
                .body(add),
        );
        let lz = load();
        let gpu = Gpu::on(lz.drivers().unwrap()[0].devices().unwrap()[0]).unwrap();
        Self { soft, lz, gpu }
    }

    pub(crate) fn stream(&self) -> Stream {
        Stream::new(&self.gpu).unwrap()
    }

    pub(crate) fn module(&self) -> Module {
        Module::new(&self.gpu, &SPIRV).unwrap()
    }

    pub(crate) fn adder(&self) -> Adder {
        Adder(self.module().kernel("add").unwrap())
    }

    /// The kinds of the driver's objects, sorted.
    pub(crate) fn live(&self) -> Vec<String> {
        let mut kinds: Vec<_> = self
            .soft
            .live_objects()
            .into_iter()
            .map(|it| it.kind)
            .collect();
        kinds.sort();
        kinds
    }

    pub(crate) fn calls(&self, function: &str) -> u64 {
        self.soft.calls().get(function).copied().unwrap_or(0)
    }
}

/// Each call gives another `LevelZero`, whose driver is not equal to an earlier one.
pub(crate) fn load() -> LevelZero {
    // SAFETY: these are the software driver's functions.
    unsafe { LevelZero::from_functions(ze_softgpu::function) }.unwrap()
}

/// `to[i] += from[i]` for each `i` below the third argument.
fn add(launch: &Launch) {
    let address =
        |index: usize| usize::from_ne_bytes(launch.arguments[index][..].try_into().unwrap());
    let (from, to) = (address(0) as *const u32, address(1) as *mut u32);
    for index in 0..u32::from_ne_bytes(launch.arguments[2][..].try_into().unwrap()) as usize {
        // SAFETY: whoever launches the kernel vouches for its buffers.
        unsafe { *to.add(index) = (*to.add(index)).wrapping_add(*from.add(index)) };
    }
}

pub(crate) struct Adder(pub(crate) Kernel);

impl Adder {
    /// Both views must have `len` values. The tests' lengths are constants.
    pub(crate) fn add(
        &mut self,
        stream: &Stream,
        from: View<'_, u32>,
        to: ViewMut<'_, u32>,
        len: u32,
    ) -> Result<()> {
        // SAFETY: these are the kernel's types, and it stays within `len` values.
        unsafe { stream.launch(&mut self.0, Grid::covering(len, 8), (from, to, len)) }
    }
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let text = result.unwrap_err().to_string();
    assert_eq!(text.matches("\n  help: ").count(), 1, "{text}");
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}
