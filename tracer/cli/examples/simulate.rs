//! Writes the recording of an invented job, for `cargo xtask bench report`.
//!
//! `simulate DIR RANKS CALLS KERNELS`: each rank makes so many calls of 40 functions, and runs so
//! many kernels of 20 names.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use zetrace_format::write::{ProcessFile, Stream};
use zetrace_format::{
    Command, CommandKind, Config, Control, Ending, Identity, Run, Schema, Timing,
};

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let mut next = || {
        args.next()
            .context("usage: simulate DIR RANKS CALLS KERNELS")
    };
    let mut config = Config::default();
    config.dir = PathBuf::from(next()?);
    let (ranks, calls, kernels) = (next()?.parse()?, next()?.parse()?, next()?.parse()?);

    let (schema, mut identity) = (Schema::current(), Identity::default());
    identity.schema = schema.store(&config.dir)?;
    identity.program = "simulated".into();
    let control = Arc::new(Control::unshared()?);
    for rank in 0..ranks {
        let mut run = Run::new(vec![identity.program.clone()]);
        (run.rank, run.ending) = (Some(rank), Some(Ending::Exit(0)));
        run.store(&config.dir)?;
        (identity.run, identity.rank) = (run.id, run.rank);
        (identity.host, identity.pid) = (format!("node{}", rank / 12), 1000 + rank % 12);
        let file = ProcessFile::create_as(&config, Arc::clone(&control), &identity)?;
        let mut stream = Stream::new(file.into(), identity.pid);
        write_calls(&mut stream, &schema, calls);
        write_kernels(&mut stream, kernels);
        stream.file().mark_ended();
    }
    Ok(())
}

/// A number below `limit` that jumps about, so that the reader's branches cannot be foreseen.
fn scatter(turn: u64, limit: u64) -> u64 {
    let mixed = turn.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) % limit
}

fn write_calls(stream: &mut Stream, schema: &Schema, calls: u64) {
    let takes_one_handle = |&index: &usize| matches!(&*schema.functions[index].params, [only] if only.name.starts_with('h'));
    let functions: Vec<_> = (0..schema.functions.len())
        .filter(takes_one_handle)
        .take(40)
        .collect();
    let mut time = 0;
    for turn in 0..calls {
        let function = functions[scatter(turn, functions.len() as u64) as usize];
        let start = time + scatter(turn + 1, 300);
        time = start + scatter(turn + 2, 300);
        stream.enter(function, start, |to| {
            to.bare(0x5555_0000_0000 + turn % 64 * 64)
        });
        stream.leave(time, 0, |_| {});
    }
}

fn write_kernels(stream: &mut Stream, kernels: u64) {
    let names: Vec<Arc<str>> = (10..30)
        .map(|it| format!("_ZTSN6solver8kernel{it}E").into())
        .collect();
    let mut command = Command::default();
    (command.kind, command.device_name) = (CommandKind::Kernel, "Simulated GPU".into());
    for turn in 0..kernels {
        command.name = Arc::clone(&names[scatter(turn, 20) as usize]);
        (command.append_ns, command.submit_ns) = (turn * 5000, turn * 5000 + 500);
        let start_ns = command.submit_ns + scatter(turn + 1, 8000);
        command.timing = Timing::Timed {
            start_ns,
            end_ns: start_ns + scatter(turn + 2, 8000),
        };
        stream.file().count_submitted(1);
        stream.command(&command);
    }
}
