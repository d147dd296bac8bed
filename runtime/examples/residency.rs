//! Times each request to make memory resident, and prints each eviction.

use std::time::Instant;

use level_zero::{Error, LevelZero, Tracer, query, ze};

fn main() -> Result<(), Error> {
    let lz = LevelZero::load()?;
    let _tracer = Tracer::builder()
        .around(
            |_: &ze::ContextMakeMemoryResident| Instant::now(),
            |params, result, start| {
                println!(
                    "resident: {} bytes in {:?}: {result}",
                    params.size.get(),
                    start.elapsed()
                )
            },
        )
        .after::<ze::ContextEvictMemory>(|params, result| {
            println!("evicted: {} bytes: {result}", params.size.get())
        })
        .attach(&lz)?;

    let (driver, size) = (lz.drivers()?[0], 1 << 20);
    for device in driver.devices()? {
        // SAFETY: the handles are this driver's, and each is used only while it lives.
        unsafe {
            let context =
                query(|out| driver.ze_context_create(driver.handle(), &Default::default(), out))?;
            let memory = query(|out| {
                driver.ze_mem_alloc_device(
                    context,
                    &Default::default(),
                    size,
                    0,
                    device.handle(),
                    out,
                )
            })?;
            // The tracer reports how these two end.
            _ = driver.ze_context_make_memory_resident(context, device.handle(), memory, size);
            _ = driver.ze_context_evict_memory(context, device.handle(), memory, size);
            driver.ze_mem_free(context, memory)?;
            driver.ze_context_destroy(context)?;
        }
    }
    Ok(())
}
