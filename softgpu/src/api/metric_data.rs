//! The two sources of raw metric data: queries and streamers.

use std::sync::Arc;

use level_zero_api::{Arg, ze, zet};

use super::args::{Input, Output};
use super::handlers::{Handlers, alike};
use super::metric::tiles;
use super::submit::{append, appends, id};
use crate::counters::{self, Domain, REPORT_SIZE};
use crate::engine::{Action, Edge, Query, Streamer};
use crate::handles::Handle;
use crate::objects::{Command, QueryPool, QuerySlot};
use crate::persona::MetricSource;
use crate::refusal::{BAD_HANDLE, Refusal, Result, bad_size, ensure, invalid, refuse};
use crate::state::State;

/// A streamer's buffer holds twice the reports that it notifies of, within these limits.
const MIN_REPORTS: u32 = 64;
const MAX_REPORTS: u32 = 1 << 17;
const MIN_PERIOD_NS: u32 = 1000;

const TOO_SMALL: Refusal = bad_size("the buffer is too small");
const DENIED: Refusal = refuse(
    ze::Result::ERROR_UNKNOWN,
    "the persona's user may not read the counters",
);
const EXCLUSIVE: Refusal = refuse(
    ze::Result::ERROR_NOT_AVAILABLE,
    "queries and a streamer exclude each other",
);

fn edge(
    state: &State,
    list: ze::CommandListHandle,
    query: zet::MetricQueryHandle,
    edge: Edge,
) -> Result<Action> {
    let (slot, queue) = (
        state.metrics.queries.get(query)?,
        state.lists.get(list)?.queue(),
    );
    let pool = state.metrics.pools.get(slot.pool)?;
    let foreign = invalid("the query's pool is of another device");
    ensure(pool.tiles.overlap(&tiles(state, queue.device)?), foreign)?;
    let copies = invalid("the command list's queue group only copies");
    let copies = copies.with_code(ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE);
    ensure(queue.ordinal == 0, copies)?;
    Ok(Action::Query(Arc::clone(&slot.query), edge))
}

/// The caller's buffer, unless the call asks for a size.
#[expect(clippy::mut_from_ref, reason = "the argument is a pointer for writing")]
fn buffer<'a>(data: &'a Arg<*mut u8>, size: &Arg<*mut usize>) -> Result<Option<&'a mut [u8]>> {
    let (start, size) = (data.get(), size.read()?);
    if start.is_null() || size == 0 {
        return Ok(None);
    }
    // SAFETY: the caller's buffer has as many bytes as its size says. They are only written.
    Ok(Some(unsafe { std::slice::from_raw_parts_mut(start, size) }))
}

fn register_queries(h: &mut Handlers) {
    h.add(|d, p: &zet::MetricQueryPoolCreate| {
        let (mut state, desc) = (d.state(), p.desc.read()?);
        let (tiles, metrics) = (tiles(&state, p.h_device.get())?, &mut state.metrics);
        let group = metrics.group_on(p.h_metric_group.get(), &tiles)?;
        ensure(
            !group.is_time_based,
            invalid("the group is not EVENT_BASED"),
        )?;
        ensure(
            desc.type_ == zet::MetricQueryPoolType::PERFORMANCE,
            crate::refusal::unsupported("the driver has only pools for PERFORMANCE"),
        )?;
        ensure(desc.count > 0, bad_size("the pool has no queries"))?;
        ensure(!metrics.has_streamer(&tiles, Domain::Counters), EXCLUSIVE)?;
        ensure(d.persona().metrics != MetricSource::Denied, DENIED)?;
        let count = desc.count;
        (p.ph_metric_query_pool).write(metrics.pools.insert(QueryPool { tiles, count })?)
    });
    h.add(|d, p: &zet::MetricQueryPoolDestroy| {
        let (metrics, pool) = (&mut d.state().metrics, p.h_metric_query_pool.get());
        // As on Intel's driver, its queries go with it.
        let own = metrics.queries.iter().filter(|(_, it)| it.pool == pool);
        for query in Vec::from_iter(own.map(|it| it.0)) {
            metrics.queries.remove(query)?;
        }
        metrics.pools.remove(pool).map(drop)
    });
    h.add(|d, p: &zet::MetricQueryCreate| {
        let (metrics, pool) = (&mut d.state().metrics, p.h_metric_query_pool.get());
        let QueryPool { tiles, count } = metrics.pools.get(pool)?;
        ensure(
            p.index.get() < *count,
            invalid("the pool has no such index"),
        )?;
        let query = Arc::new(Query::new(tiles.range.clone()));
        (p.ph_metric_query).write(metrics.queries.insert(QuerySlot { pool, query })?)
    });
    h.add(|d, p: &zet::MetricQueryDestroy| {
        (d.state().metrics.queries.remove(p.h_metric_query.get())).map(drop)
    });
    h.add(|d, p: &zet::MetricQueryReset| {
        let state = d.lock_and_advance();
        let slot = state.metrics.queries.get(p.h_metric_query.get())?;
        *slot.query.reports() = Default::default();
        Ok(())
    });
    h.add(|d, p: &zet::MetricQueryGetData| {
        let state = d.lock_and_advance();
        let query = &state.metrics.queries.get(p.h_metric_query.get())?.query;
        let tiles = query.tiles.len();
        let size = counters::header_size(tiles) + tiles * REPORT_SIZE;
        if let Some(out) = buffer(&p.p_raw_data, &p.p_raw_data_size)? {
            ensure(out.len() >= size, TOO_SMALL)?;
            let reports = query.reports().into_iter().take(tiles);
            counters::pack(out, &[1; crate::engine::TILES][..tiles], reports);
        }
        p.p_raw_data_size.write(size)
    });
    h.add(|d, p: &zet::CommandListAppendMetricQueryBegin| {
        let (state, list) = (d.state(), p.h_command_list.get());
        let action = edge(&state, list, p.h_metric_query.get(), Edge::Begin)?;
        append(d, state, list, Command::new(id(p), action))
    });
    appends!(h, zet::CommandListAppendMetricQueryEnd => |state, p| {
        edge(&state, p.h_command_list.get(), p.h_metric_query.get(), Edge::End)?
    });
    // No report shows a marker.
    alike!(h, zet::CommandListAppendMetricMemoryBarrier, zet::CommandListAppendMetricStreamerMarker => |d, p| {
        append(d, d.state(), p.h_command_list.get(), Command::new(id(p), Action::Nothing))
    });
}

fn register_streamers(h: &mut Handlers) {
    h.add(|d, p: &zet::MetricStreamerOpen| {
        let (state, mut desc) = (&mut *d.lock_and_advance(), p.desc.read()?);
        let (tiles, metrics) = (tiles(state, p.h_device.get())?, &mut state.metrics);
        let group = metrics.group_on(p.h_metric_group.get(), &tiles)?;
        let in_use = invalid("the device has a streamer of this domain");
        let in_use = in_use.with_code(ze::Result::ERROR_HANDLE_OBJECT_IN_USE);
        ensure(!metrics.has_streamer(&tiles, group.domain), in_use)?;
        let has_pool = metrics.pools.iter().any(|(_, it)| it.tiles.overlap(&tiles));
        ensure(!has_pool || group.domain == Domain::Stalls, EXCLUSIVE)?;
        ensure(group.is_time_based, invalid("the group is not TIME_BASED"))?;
        let inactive = refuse(ze::Result::NOT_READY, "the group is not activated");
        ensure(metrics.is_active(&tiles, group), inactive)?;
        ensure(d.persona().metrics != MetricSource::Denied, DENIED)?;

        let event = state.events.get(p.h_notification_event.get()).ok();
        let signal = event.map(|it| it.resettable().cloned()).transpose()?;
        let capacity = desc.notify_every_n_reports.saturating_mul(2);
        let capacity = capacity.clamp(MIN_REPORTS, MAX_REPORTS);
        desc.notify_every_n_reports = capacity / 2;
        desc.sampling_period = desc.sampling_period.max(MIN_PERIOD_NS);
        let handle = metrics.streamers.insert((tiles.clone(), group.domain))?;
        let streamer = Streamer::new(
            (tiles.device, tiles.range),
            group.domain,
            desc.sampling_period.into(),
            capacity as usize,
            signal,
            state.engine.clock().now(),
        );
        state.engine.meter().open(handle.address(), streamer);
        d.run(state);
        p.desc.fill(desc)?;
        p.ph_metric_streamer.write(handle)
    });
    h.add(|d, p: &zet::MetricStreamerClose| {
        let (mut state, handle) = (d.state(), p.h_metric_streamer.get());
        state.engine.meter().close(handle.address());
        state.metrics.streamers.remove(handle).map(drop)
    });
    h.add_value(|d, p: &zet::MetricStreamerReadData| {
        d.status()?;
        let (state, handle) = (
            &mut *d.lock_and_advance(),
            p.h_metric_streamer.get().address(),
        );
        let most = p.max_report_count.get() as usize;
        let (size, has_dropped) = match buffer(&p.p_raw_data, &p.p_raw_data_size)? {
            Some(out) => (state.engine.read_streamer(handle, out, most)).ok_or(TOO_SMALL)?,
            None => {
                let streamer = state.engine.meter().streamer(handle).ok_or(BAD_HANDLE)?;
                (streamer.size_for(most), false)
            }
        };
        d.run(state);
        p.p_raw_data_size.write(size)?;
        Ok(match has_dropped {
            true => ze::Result::WARNING_DROPPED_DATA,
            false => ze::Result::SUCCESS,
        })
    });
}

pub(super) fn register(h: &mut Handlers) {
    register_queries(h);
    register_streamers(h);
}
