//! Computes `y += a * x` on the first GPU, with the SPIR-V of `kernels.cl`.

use level_zero_compute::{Gpu, Grid, Module, Stream};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let spirv = std::fs::read(std::env::args().nth(1).ok_or("usage: saxpy kernels.spv")?)?;
    let gpu = Gpu::new(0)?;
    let stream = Stream::new(&gpu)?;
    let mut saxpy = Module::new(&gpu, &spirv)?.kernel("saxpy")?;

    let x = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0])?;
    let mut y = stream.upload(&[10.0_f32, 20.0, 30.0, 40.0])?;
    let args = (2.0_f32, &x, &mut y, 4_u32);
    // SAFETY: these are the kernel's types, and it touches only the first four values of each buffer.
    unsafe { stream.launch(&mut saxpy, Grid::covering(4, 64), args) }?;

    println!("{:?}", stream.download(&y)?);
    Ok(())
}
