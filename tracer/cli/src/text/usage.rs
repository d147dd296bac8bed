//! Wrong usage that is found after the arguments have been parsed.

use clap::error::ErrorKind;

/// Prints the message as clap would, and exits with status 2.
pub(crate) fn wrong_usage(message: &str) -> ! {
    let message = format!("{}\n", super::escape_controls(message));
    clap::Error::raw(ErrorKind::InvalidValue, message).exit()
}
