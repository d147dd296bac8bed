//! A layer that prints every call of an unmodified program.
//!
//! `LOADER_DIR` is the folder that holds Intel's `libze_loader.so.1`.
//!
//! ```sh
//! cargo build -p level-zero --example layer
//! mkdir layer && cp target/debug/examples/liblayer.so layer/libze_validation_layer.so.1
//! ln -s $LOADER_DIR/libze_{loader,tracing_layer}.so.1 layer/
//! LD_LIBRARY_PATH=$PWD/layer:$LOADER_DIR ZEL_LIBRARY_PATH=$PWD/layer ZE_ENABLE_VALIDATION_LAYER=1 ./app
//! ```

use level_zero::{Error, LevelZero, Tracer};

fn start(lz: LevelZero) -> Result<(), Error> {
    Tracer::builder()
        .after_every(|call| eprintln!("{call}"))
        .attach(&lz)?
        .keep();
    Ok(())
}

level_zero::layer!(start);
