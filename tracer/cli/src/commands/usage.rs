//! Wrong usage that is found after the arguments have been parsed.

use clap::error::ErrorKind;

use crate::text;

/// Prints the message as clap would, and exits with status 2.
pub(super) fn exit(message: &str) -> ! {
    let message = format!("{}\n", text::escape_controls(message));
    clap::Error::raw(ErrorKind::InvalidValue, message).exit()
}
