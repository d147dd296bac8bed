//! Which process samples a GPU. The counters are the whole device's, so only one on a host can.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, io, process};

/// A link in the recording's folder whose target is the id of the process. It takes no descriptor.
#[doc(hidden)]
#[derive(Debug)]
pub struct SamplerClaim(PathBuf);

impl SamplerClaim {
    /// It gives `None` if another process that is still running has this GPU.
    pub fn take(dir: &Path, gpu: &str) -> Option<Self> {
        let host = crate::run::host().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let path = dir.join(format!("{host}-{gpu}.sampler"));
        for _ in 0..2 {
            match std::os::unix::fs::symlink(process::id().to_string(), &path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                // Where links cannot be made, the driver refuses the second process.
                _ => return Some(Self(path)),
            }
            let owner = fs::read_link(&path).ok();
            if owner
                .and_then(|it| it.to_str()?.parse().ok())
                .is_some_and(is_other_process)
            {
                return None;
            }
            let _ = fs::remove_file(&path);
        }
        None
    }
}

impl Drop for SamplerClaim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// A process keeps its id when it replaces its program, and so may meet its own link.
fn is_other_process(id: libc::pid_t) -> bool {
    // SAFETY: signal 0 only asks whether the process exists.
    let exists = || unsafe { libc::kill(id, 0) } == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM);
    id > 0 && id as u32 != process::id() && exists()
}
