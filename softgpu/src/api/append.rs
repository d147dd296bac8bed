//! Appending everything but kernels.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::{Arg, ze, zex};

use super::args::Input;
use super::handlers::{Handlers, alike};
use super::submit::{append, appends, command, id};
use crate::engine::{Action, Transfer};
use crate::memory::{Memory, MemoryRef};
use crate::objects::Command;
use crate::os::Access;
use crate::refusal::{NULL, Result, bad_size, ensure, invalid, refuse};

pub(super) const MAX_PATTERN: usize = 128;

fn copy(memory: &Memory, to: *mut c_void, from: *const c_void, size: usize) -> Result<Action> {
    let (to, from) = (memory.destination(to, size)?, memory.source(from, size)?);
    Ok(Action::Copy(Arc::new(Transfer {
        to,
        from,
        extent: [size, 1, 1],
        pitches: [[0; 2]; 2],
    })))
}

fn fill(
    memory: &Memory,
    to: *mut c_void,
    size: usize,
    pattern: &Arg<*const c_void>,
    length: &Arg<usize>,
) -> Result<Action> {
    ensure(
        length.get().is_power_of_two() && length.get() <= MAX_PATTERN,
        bad_size("the size of the pattern is no power of two up to 128"),
    )?;
    // SAFETY: the caller's pattern has this many bytes, and validation has refused null.
    let pattern = unsafe { std::slice::from_raw_parts(pattern.get().cast::<u8>(), length.get()) };
    Ok(Action::Fill {
        to: memory.destination(to, size)?,
        pattern: pattern.into(),
        size,
    })
}

/// The first byte of a region, after checking that its last byte is valid too. A depth of zero means two
/// dimensions.
fn region(
    memory: &Memory,
    base: *const c_void,
    region: ze::CopyRegion,
    pitches: [u32; 2],
    access: Access,
) -> Result<(MemoryRef, [usize; 2])> {
    let pitches = [pitches[0], if region.depth == 0 { 0 } else { pitches[1] }];
    let offset = |x: u32, y: u32, z: u32| {
        let offset = u128::from(x)
            + u128::from(y) * u128::from(pitches[0])
            + u128::from(z) * u128::from(pitches[1]);
        usize::try_from(offset).map_err(|_| bad_size("the region is too large"))
    };
    let first = offset(region.origin_x, region.origin_y, region.origin_z)?;
    let span = offset(
        region.width,
        region.height.saturating_sub(1),
        region.depth.saturating_sub(1),
    )?;
    // Virtual memory need only be mapped where the region is.
    if !memory.is_virtual(base) {
        memory.refer(base, first.saturating_add(span), access)?;
    }
    Ok((
        memory.refer(base.wrapping_byte_add(first), span, access)?,
        pitches.map(|pitch| pitch as usize),
    ))
}

fn query_timestamps(
    memory: &Memory,
    p: &ze::CommandListAppendQueryKernelTimestamps,
) -> Result<Action> {
    const SIZE: usize = size_of::<ze::KernelTimestampResult>();
    let (to, count) = (p.dstptr.get(), p.num_events.get() as usize);
    if memory.is_hidden(p.p_offsets.get().cast()) {
        return Ok(Action::QueryTimestampsAtOffsets {
            to: memory.destination(to, SIZE)?,
            offsets: memory.source(p.p_offsets.get(), count * size_of::<usize>())?,
        });
    }
    let offsets = p.p_offsets.slice(&p.num_events).unwrap_or_default();
    let place = |index: usize| {
        let offset = offsets.get(index).copied().unwrap_or(index * SIZE);
        memory.destination(to, offset.saturating_add(SIZE))?;
        memory.destination(to.wrapping_byte_add(offset), SIZE)
    };
    let places = (0..count).map(place).collect::<Result<_>>()?;
    Ok(Action::QueryTimestamps(places))
}

pub(super) fn register(h: &mut Handlers) {
    // A barrier does nothing itself: the engine orders the commands around it.
    appends!(h, ze::CommandListAppendBarrier, ze::CommandListAppendMemoryRangesBarrier => |state, p| Action::Nothing);
    appends!(
        h, ze::CommandListAppendMemoryCopy, ze::CommandListAppendMemoryCopyWithParameters, ze::CommandListAppendMemoryCopyFromContext,
        zex::CommandListAppendMemoryCopyWithParameters
        => |state, p| copy(&state.memory, p.dstptr.get(), p.srcptr.get(), p.size.get())?
    );
    appends!(
        h, ze::CommandListAppendMemoryFill, ze::CommandListAppendMemoryFillWithParameters, zex::CommandListAppendMemoryFillWithParameters
        => |state, p| fill(&state.memory, p.ptr.get(), p.size.get(), &p.pattern, &p.pattern_size)?
    );
    appends!(h, ze::CommandListAppendMemoryCopyRegion => |state, p| {
        let [into, out_of] = [p.dst_region.read()?, p.src_region.read()?];
        let extent = |it: ze::CopyRegion| [it.width, it.height, it.depth.max(1)].map(|n| n as usize);
        ensure(extent(into) == extent(out_of), invalid("the two regions differ in size"))?;
        // Refuse rows that overlap: with those, a copy into a small allocation could run almost for ever.
        let rows_fit = into.height <= 1 || p.dst_pitch.get() >= into.width.max(1);
        let slice = u64::from(into.width.max(1)) * u64::from(into.height.max(1));
        let slices_fit = into.depth <= 1 || u64::from(p.dst_slice_pitch.get()) >= slice;
        ensure(rows_fit && slices_fit, refuse(ze::Result::ERROR_OVERLAPPING_REGIONS, "a pitch is smaller than a row or a slice"))?;
        let (to, to_pitches) = region(&state.memory, p.dstptr.get(), into, [p.dst_pitch.get(), p.dst_slice_pitch.get()], Access::ReadWrite)?;
        let (from, from_pitches) = region(&state.memory, p.srcptr.get(), out_of, [p.src_pitch.get(), p.src_slice_pitch.get()], Access::Read)?;
        Action::Copy(Arc::new(Transfer { to, from, extent: extent(into), pitches: [to_pitches, from_pitches] }))
    });
    appends!(h, ze::CommandListAppendWriteGlobalTimestamp => |state, p| {
        Action::WriteTimestamp(state.memory.destination(p.dstptr.get(), size_of::<u64>())?)
    });
    appends!(h, ze::CommandListAppendHostFunction, zex::CommandListAppendHostFunction => |state, p| {
        let function = p.pfn_host_function.get().ok_or(NULL)?;
        Action::Host { function, data: p.p_user_data.get().expose_provenance() }
    });

    // Hints change nothing where all memory is the host's.
    alike!(h, ze::CommandListAppendMemoryPrefetch, ze::CommandListAppendMemAdvise => |d, p| {
        append(d, d.state(), p.h_command_list.get(), Command::new(id(p), Action::Nothing))
    });

    h.add(|d, p: &ze::CommandListAppendSignalEvent| {
        let command = Command {
            signal: p.h_event.get(),
            ..Command::new(id(p), Action::Nothing)
        };
        append(d, d.state(), p.h_command_list.get(), command)
    });
    h.add(|d, p: &ze::CommandListAppendWaitOnEvents| {
        let command = Command::new(id(p), Action::Nothing)
            .with_events(ze::EventHandle::NULL, p.ph_events.slice(&p.num_events)?);
        append(d, d.state(), p.h_command_list.get(), command)
    });
    h.add(|d, p: &ze::CommandListAppendEventReset| {
        let state = d.state();
        let signal = state
            .events
            .get(p.h_event.get())?
            .resettable()
            .map_err(|it| it.with_code(ze::Result::ERROR_INVALID_ARGUMENT))?;
        let command = Command::new(id(p), Action::Reset(Arc::clone(signal)));
        append(d, state, p.h_command_list.get(), command)
    });
    h.add(|d, p: &ze::CommandListAppendQueryKernelTimestamps| {
        let (state, queried) = (d.state(), p.ph_events.slice(&p.num_events)?.to_vec());
        for &event in &queried {
            state.events.get(event)?.check_timestamps()?;
        }
        let command = Command {
            queried,
            ..command!(p, query_timestamps(&state.memory, p)?)
        };
        append(d, state, p.h_command_list.get(), command)
    });
}
