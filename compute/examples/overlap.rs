//! Copies each batch to the device on one stream, while another stream still works on the batch before.

use level_zero_compute::{Gpu, Grid, HostBuffer, Module, Stream};

const BATCHES: usize = 4;
const ITEMS: usize = 1 << 16;
const STEPS: u32 = 1000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let spirv = std::fs::read(
        std::env::args()
            .nth(1)
            .ok_or("usage: overlap kernels.spv")?,
    )?;
    let gpu = Gpu::new(0)?;
    let (copies, kernels) = (Stream::for_copies(&gpu)?, Stream::new(&gpu)?);
    let mut count_up = Module::new(&gpu, &spirv)?.kernel("count_up")?;

    let mut input = HostBuffer::<f32>::zeros(&gpu, BATCHES * ITEMS)?;
    let mut batches = Vec::new();
    for (index, values) in input.as_mut_slice()?.chunks_mut(ITEMS).enumerate() {
        values.fill(index as f32);
        batches.push(copies.zeros::<f32>(ITEMS)?);
    }

    let start = copies.record()?;
    for (index, batch) in batches.iter_mut().enumerate() {
        copies.copy(input.view(index * ITEMS..(index + 1) * ITEMS), &mut *batch)?;
        // The launch waits for that copy, because it uses the same buffer. The next copy waits for nothing.
        let grid = Grid::covering(ITEMS as u32, 64);
        // SAFETY: these are the kernel's types, and the grid has one work item for each value.
        unsafe { kernels.launch(&mut count_up, grid, (batch, STEPS)) }?;
    }
    let (copied, computed) = (copies.record()?, kernels.record()?);

    for batch in &batches {
        println!("{:?}", kernels.download(batch.view(ITEMS - 2..))?);
    }
    println!("copied after {:?}", copied.elapsed_since(&start)?);
    println!("computed after {:?}", computed.elapsed_since(&start)?);
    Ok(())
}
