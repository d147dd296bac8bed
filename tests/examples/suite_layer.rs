//! A layer that runs the tracers' test suite on itself, for `tests/tracing`.

#[path = "../tests/tracing/suite.rs"]
mod suite;

use std::sync::OnceLock;

use level_zero::{Error, LevelZero, Mechanism};

static LAYER: OnceLock<LevelZero> = OnceLock::new();

fn start(lz: LevelZero) -> Result<(), &'static str> {
    assert!(matches!(LevelZero::load(), Err(Error::NotInitialised)));
    assert!(matches!(lz.drivers(), Err(Error::NotInitialised)));
    LAYER.set(lz).map_err(|_| "started twice")
}

level_zero::layer!(start);

/// The calls enter the loader as any program's do, and reach the tracers only through its tables.
#[unsafe(no_mangle)]
extern "C" fn run_suite() {
    let driver = LevelZero::load().unwrap().drivers().unwrap()[0];
    let lz = *LAYER.get().expect("the loader did not load the layer");
    assert!(
        lz.drivers()
            .unwrap()
            .iter()
            .any(|it| it.handle() == driver.handle())
    );
    let refused = lz.traceable(Mechanism::Zel).unwrap_err().to_string();
    assert!(refused.ends_with("a layer uses its own wrappers"));
    let mechanism = Mechanism::Wrappers;
    suite::run(suite::Subject {
        lz,
        driver,
        mechanism,
    });
}

#[unsafe(no_mangle)]
extern "C" fn count_drivers() -> usize {
    let drivers = LAYER.get().and_then(|lz| lz.drivers().ok());
    drivers.map_or(0, <[_]>::len)
}
