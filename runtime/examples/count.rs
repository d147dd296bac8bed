//! Counts the calls of each function.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use level_zero::{ApiId, Error, LevelZero, Tracer};

static CALLS: [AtomicU64; ApiId::COUNT] = [const { AtomicU64::new(0) }; ApiId::COUNT];

fn main() -> Result<(), Error> {
    let lz = LevelZero::load()?;
    let tracer = Tracer::builder()
        .before_every(|call| _ = CALLS[call.id().index()].fetch_add(1, Relaxed))
        .attach(&lz)?;

    for driver in lz.drivers()? {
        for device in driver.devices()? {
            device.properties()?;
        }
    }

    println!("seen by {}:", tracer.mechanism());
    for (id, calls) in ApiId::ALL
        .iter()
        .zip(&CALLS)
        .filter(|(_, calls)| calls.load(Relaxed) > 0)
    {
        println!("{:>4} {id}", calls.load(Relaxed));
    }
    Ok(())
}
