//! The kernel of the checks. Its SPIR-V is assembled here, so that they need no OpenCL C compiler.
//!
//! ```c
//! kernel void mix_bits(global uint *values, uint rounds) {
//!     uint x = values[get_global_id(0)], round = 0;
//!     do x = (x ^ x >> 15) * MULTIPLIER + 1; while (++round < rounds);
//!     values[get_global_id(0)] = x;
//! }
//! ```

use anyhow::{Result, bail, ensure};
use level_zero_compute::{DeviceBuffer, Gpu, Grid, Kernel, Module, Stream};

pub(crate) const NAME: &str = "mix_bits";
pub(crate) const GROUP_SIZE: u32 = 64;
/// The work items of each launch. It is a multiple of [`GROUP_SIZE`].
pub(crate) const ITEMS: u32 = 1024;
const MULTIPLIER: u32 = 1_664_525;

/// The kernel, with a stream and a buffer for it.
pub(crate) struct Workload {
    kernel: Kernel,
    values: DeviceBuffer<u32>,
    stream: Stream,
}

impl Workload {
    /// Builds the kernel, and appends one copy, which sets each value to its index.
    pub(crate) fn new(gpu: &Gpu) -> Result<Self> {
        let stream = Stream::new(gpu)?;
        Ok(Self {
            kernel: Module::new(gpu, &spirv())?.kernel(NAME)?,
            values: stream.upload(&Vec::from_iter(0..ITEMS))?,
            stream,
        })
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    pub(crate) fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    pub(crate) fn values(&self) -> &DeviceBuffer<u32> {
        &self.values
    }

    /// Appends a launch. Its time grows with `rounds`, which is at least 1.
    pub(crate) fn launch(&mut self, rounds: u32) -> Result<()> {
        let (grid, args) = (
            Grid::covering(ITEMS, GROUP_SIZE),
            (&mut self.values, rounds),
        );
        // SAFETY: these are the kernel's types, and each work item touches only its own value.
        Ok(unsafe { self.stream.launch(&mut self.kernel, grid, args) }?)
    }

    /// Appends one copy, waits, and compares the values with the host's after this many rounds in all.
    pub(crate) fn verify(&self, rounds: u32) -> Result<()> {
        let round = |x: u32, _| (x ^ x >> 15).wrapping_mul(MULTIPLIER).wrapping_add(1);
        let expected = Vec::from_iter((0..ITEMS).map(|x| (0..rounds).fold(x, round)));
        let found = self.stream.download(&self.values)?;
        compare("the kernel", &found, &expected)
    }
}

/// Fails with the first value that is wrong after `step`.
pub(crate) fn compare(step: &str, found: &[u32], expected: &[u32]) -> Result<()> {
    ensure!(found.len() == expected.len(), "{step} changed the length");
    let mut wrong = (0..found.len()).filter(|&index| found[index] != expected[index]);
    if let Some(index) = wrong.next() {
        bail!(
            "after {step}, {} of {} values are wrong: value {index} is {:#x}, and should be {:#x}",
            wrong.count() + 1,
            found.len(),
            found[index],
            expected[index]
        );
    }
    Ok(())
}

/// The module, in SPIR-V 1.0. Each row is an opcode and its operands.
#[rustfmt::skip]
fn spirv() -> Vec<u8> {
    const CROSS_WORKGROUP: u32 = 5;
    const INPUT: u32 = 1;
    // Ids start at 1, and `bound` is above all of them.
    let [
        void, boolean, uint, ulong, ulong3, input_pointer, uint_pointer, signature,
        zero, one, fifteen, multiplier, global_id, function, values, rounds,
        entry, ids, index, address, first,
        repeat, x, round, shifted, mixed, product, next_x, next_round, again,
        end, bound,
    ] = std::array::from_fn(|index| index as u32 + 1);
    let [name_start, name_end] = [*b"mix_", *b"bits"].map(u32::from_le_bytes);

    let instructions: &[(u32, &[u32])] = &[
        (17, &[4]),                                                 // OpCapability Addresses
        (17, &[6]),                                                 // OpCapability Kernel
        (17, &[11]),                                                // OpCapability Int64
        (14, &[2, 2]),                                              // OpMemoryModel Physical64 OpenCL
        (15, &[6, function, name_start, name_end, 0, global_id]),   // OpEntryPoint Kernel
        (3, &[3, 102_000]),                                         // OpSource OpenCL_C 1.2
        (71, &[global_id, 11, 28]),                                 // OpDecorate BuiltIn GlobalInvocationId
        (71, &[global_id, 22]),                                     // OpDecorate Constant
        (19, &[void]),                                              // OpTypeVoid
        (20, &[boolean]),                                           // OpTypeBool
        (21, &[uint, 32, 0]),                                       // OpTypeInt
        (21, &[ulong, 64, 0]),                                      // OpTypeInt
        (23, &[ulong3, ulong, 3]),                                  // OpTypeVector
        (32, &[input_pointer, INPUT, ulong3]),                      // OpTypePointer
        (32, &[uint_pointer, CROSS_WORKGROUP, uint]),               // OpTypePointer
        (33, &[signature, void, uint_pointer, uint]),               // OpTypeFunction
        (43, &[uint, zero, 0]),                                     // OpConstant
        (43, &[uint, one, 1]),                                      // OpConstant
        (43, &[uint, fifteen, 15]),                                 // OpConstant
        (43, &[uint, multiplier, MULTIPLIER]),                      // OpConstant
        (59, &[input_pointer, global_id, INPUT]),                   // OpVariable
        (54, &[void, function, 0, signature]),                      // OpFunction
        (55, &[uint_pointer, values]),                              // OpFunctionParameter
        (55, &[uint, rounds]),                                      // OpFunctionParameter
        (248, &[entry]),                                            // OpLabel
        (61, &[ulong3, ids, global_id]),                            // OpLoad
        (81, &[ulong, index, ids, 0]),                              // OpCompositeExtract
        (70, &[uint_pointer, address, values, index]),              // OpInBoundsPtrAccessChain
        (61, &[uint, first, address, 2, 4]),                        // OpLoad Aligned
        (249, &[repeat]),                                           // OpBranch
        (248, &[repeat]),                                           // OpLabel
        (245, &[uint, x, first, entry, next_x, repeat]),            // OpPhi
        (245, &[uint, round, zero, entry, next_round, repeat]),     // OpPhi
        (194, &[uint, shifted, x, fifteen]),                        // OpShiftRightLogical
        (198, &[uint, mixed, x, shifted]),                          // OpBitwiseXor
        (132, &[uint, product, mixed, multiplier]),                 // OpIMul
        (128, &[uint, next_x, product, one]),                       // OpIAdd
        (128, &[uint, next_round, round, one]),                     // OpIAdd
        (176, &[boolean, again, next_round, rounds]),               // OpULessThan
        (250, &[again, repeat, end]),                               // OpBranchConditional
        (248, &[end]),                                              // OpLabel
        (62, &[address, next_x, 2, 4]),                             // OpStore Aligned
        (253, &[]),                                                 // OpReturn
        (56, &[]),                                                  // OpFunctionEnd
    ];
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, bound, 0];
    for (opcode, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | opcode);
        words.extend(*operands);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
