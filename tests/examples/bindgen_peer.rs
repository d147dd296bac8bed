//! The peer of the `regen` benchmark: bindgen, with rustfmt, over Intel's headers.
//!
//! Usage: `bindgen_peer HEADERS_DIR OUT_FILE`

#[path = "../tests/bindgen/headers.rs"]
mod headers;

use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [dir, out] = &args[..] else {
        return Err("usage: bindgen_peer HEADERS_DIR OUT_FILE".into());
    };
    let builder = headers::builder(dir).formatter(bindgen::Formatter::Rustfmt);
    Ok(builder.generate()?.write_to_file(out)?)
}
