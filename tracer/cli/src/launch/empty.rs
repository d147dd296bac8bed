//! Why a recording has no calls.

use std::path::Path;

use zetrace_format::{Config, Ending, Event, Fact, Losses, Process, Recording};

use super::loader::{INSTALL, LOADER};
use super::setup::{Mechanism, Plan};

pub(crate) const PRIVILEGED: &str =
    "the program is setuid or setgid, so the dynamic linker keeps zetrace out";

/// A launch that has written more than this has recorded more than facts, or has very many.
pub(crate) const MAX_BYTES: u64 = 1 << 20;

/// If a process has recorded only facts, which are written during a pause too: whether it paused itself.
fn paused_itself(process: &Process) -> Option<bool> {
    let mut paused_itself = false;
    for thread in 0..process.threads().len() {
        let mut events = process.events(thread);
        while let Some(event) = events.next(process) {
            match event {
                Event::Fact(Fact::Collection { is_paused, .. }) => paused_itself |= is_paused,
                Event::Fact(_) | Event::Site(_) => {}
                _ => return None,
            }
        }
        if events.unfinished(process).is_some() {
            return None;
        }
    }
    Some(paused_itself)
}

/// The likely cause, unless the launch has recorded something after all.
pub(crate) fn cause(
    plan: &Plan<'_>,
    config: &Config,
    losses: Losses,
    program: &Path,
    ending: Ending,
    was_paused: bool,
) -> Option<String> {
    let recording = Recording::open(&config.dir).ok()?;
    let (mut was_loaded, mut was_paused_by_program) = (false, false);
    let files = recording.process_files().iter();
    let processes = files.filter_map(|path| recording.process(path).ok());
    for process in processes.filter(|it| it.identity.run == config.run) {
        was_paused_by_program |= paused_itself(&process)?;
        was_loaded = true;
    }

    let unseen = crate::recording::Unseen::read(&recording, |_| ()).unwrap_or_default();
    let cause = match &plan.loader {
        _ if !unseen.causes.is_empty() => Vec::from_iter(unseen.causes).join("; "),
        _ if !losses.is_empty() => losses.to_string(),
        _ if was_paused_by_program => "the program paused its own recording, through ITT or PTI_ENABLE_COLLECTION".to_owned(),
        _ if was_loaded && was_paused => "recording was paused".to_owned(),
        _ if was_loaded && config.functions.is_some() => {
            "the program called none of the functions that --only and --except leave".to_owned()
        }
        _ if was_loaded => "the program made no call that zetrace could see".to_owned(),
        _ if is_privileged(program) => PRIVILEGED.to_owned(),
        None => format!("the program did not initialise Level Zero, and zetrace finds no loader ({LOADER}); if the program brings none, {INSTALL}"),
        Some(_) if matches!(ending, Ending::Signal(_)) => {
            "a signal ended the program before it had initialised Level Zero".to_owned()
        }
        Some(_) if plan.mechanism == Mechanism::Zel => {
            "the loader's tracing layer did not start; `zetrace doctor` checks it".to_owned()
        }
        Some(_) => "no loader opened zetrace's layer. Most likely the program did not initialise Level Zero, or there is no driver: `zetrace doctor` checks that, and --softgpu needs none".to_owned(),
    };
    Some(format!("no call was recorded: {cause}"))
}

pub(crate) fn is_privileged(program: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let bits = libc::S_ISUID | libc::S_ISGID;
    program.metadata().is_ok_and(|it| it.mode() & bits != 0)
}
