//! A layer that prints the metrics of each kernel of an unmodified program, as PAPI's query mode does.
//!
//! `ZET_ENABLE_METRICS=1 zetrace exec --layer target/debug/examples/libkernel_metrics.so -- ./app`

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use level_zero::LevelZero;
use level_zero_metrics::{Error, NoValues, Queries, Totals, Values};
use level_zero_timing::Record;

static KERNELS: Mutex<BTreeMap<Arc<str>, Totals>> = Mutex::new(BTreeMap::new());

fn add(record: &Record, values: Result<Values<'_>, NoValues>) {
    let name = record.name.clone();
    match values {
        Ok(values) => KERNELS.lock().unwrap().entry(name).or_default().add(values),
        Err(NoValues::NoKernel) => {}
        Err(reason) => eprintln!("{name:?} has no values: {reason}"),
    }
}

fn report() {
    for (kernel, totals) in &*KERNELS.lock().unwrap() {
        for (metric, value) in totals.iter() {
            let (name, unit) = (metric.name(), metric.unit());
            eprintln!("{} {name} {value} {unit}", kernel.escape_debug());
        }
    }
}

fn start(lz: LevelZero) -> Result<(), Error> {
    Queries::builder("ComputeBasic").attach(&lz, add)?.keep();
    level_zero::at_exit(report);
    Ok(())
}

level_zero::layer!(start);
