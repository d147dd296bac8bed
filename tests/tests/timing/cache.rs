//! The event cache, with no timing.

use std::collections::HashSet;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use level_zero::{ApiId, Tracer, ze};
use level_zero_timing::{self as timing, EventCache, EventKind};

use crate::rig::*;

const PATIENCE: Duration = Duration::from_secs(10);

/// Runs `body` with a cache and an in-order list, and checks that the cache leaves no object behind.
fn cached(persona: &str, body: impl FnOnce(&Rig, &mut EventCache, List)) {
    bare(persona, |r| {
        let (list, mut cache) = (r.in_order(), unsafe { EventCache::new(r.ze, r.context) });
        body(&r, &mut cache, list);
        assert!(cache.created() > 0);
        drop(cache);
        // The rig has a pool for each event of its own, and destroys neither.
        let own = r.calls("zeCommandListAppendWaitOnEvents") as usize;
        assert_eq!(
            [
                r.live("ze_event_handle_t"),
                r.live("ze_event_pool_handle_t")
            ],
            [own; 2]
        );
    });
}

fn take(r: &Rig, cache: &mut EventCache, kind: EventKind) -> timing::Event {
    unsafe { cache.take(r.device, kind) }.unwrap()
}

#[test]
fn pools_grow_in_chunks_for_each_device_and_kind() {
    cached(VIRTUAL, |r, cache, _| {
        let mut events: Vec<_> = (0..257).map(|_| take(r, cache, EventKind::HOST)).collect();
        assert_eq!(r.calls("zeEventPoolCreate"), 2);
        events.push(take(r, cache, EventKind::TIMESTAMP));
        let part = r.ze.devices().unwrap()[0].sub_devices().unwrap()[0].handle();
        events.push(unsafe { cache.take(part, EventKind::HOST) }.unwrap());
        assert_eq!(r.calls("zeEventPoolCreate"), 4);
        assert_eq!(
            events
                .iter()
                .map(|it| it.handle())
                .collect::<HashSet<_>>()
                .len(),
            259
        );
        events.into_iter().for_each(|it| cache.release(it));
    });
}

#[test]
fn event_is_reused_after_a_reset_or_with_none_where_it_can_be_counter_based() {
    for (persona, resets) in [(VIRTUAL, 0), ("23.43+clock=virtual", 5)] {
        cached(persona, |r, cache, list| {
            let mut kind = EventKind::HOST;
            kind.in_order = true;
            for _ in 0..5 {
                let event = take(r, cache, kind);
                assert_eq!(cache.wait(&event, Duration::ZERO), Ok(false));
                r.work(list, cache.signal(&event));
                assert_eq!(cache.wait(&event, Duration::ZERO), Ok(false));
                assert_eq!(cache.wait(&event, PATIENCE), Ok(true));
                cache.release(event);
            }
            assert_eq!((cache.created(), r.calls("zeEventHostReset")), (1, resets));
        });
    }
}

#[test]
fn reused_event_gives_its_own_commands_stamps_and_none_before() {
    cached(VIRTUAL, |r, cache, list| {
        for number in 1..=3 {
            let event = take(r, cache, EventKind::TIMESTAMP);
            r.work(list, cache.signal(&event));
            assert!(cache.timestamps(&event).unwrap().is_none());
            r.run_unseen();
            let ticks = cache.timestamps(&event).unwrap().unwrap().global;
            assert!(
                ((ticks.kernel_end - ticks.kernel_start) * 10_000 / 192).abs_diff(nanos(number))
                    <= TICK
            );
            cache.release(event);
        }
        assert_eq!(cache.created(), 1);
    });
}

#[test]
fn event_is_not_reused_while_it_is_shared_or_in_flight() {
    cached(VIRTUAL, |r, cache, list| {
        let (gate, flying, shared) = (
            r.gate(list),
            take(r, cache, EventKind::HOST),
            take(r, cache, EventKind::HOST),
        );
        let (handles, share) = ([flying.handle(), shared.handle()], cache.share(&shared));
        r.work(list, cache.signal(&flying));
        cache.release(flying);
        cache.release(shared);
        let mut others: Vec<_> = (0..510).map(|_| take(r, cache, EventKind::HOST)).collect();
        assert!(others.iter().all(|it| !handles.contains(&it.handle())));

        r.signal(gate);
        r.sync(list);
        others.push(take(r, cache, EventKind::HOST));
        assert!(others[510].handle() == handles[0] && !r.is_signalled(handles[0]));
        others
            .into_iter()
            .chain([share])
            .for_each(|it| cache.release(it));
    });
}

#[test]
fn wait_list_keeps_its_events_until_the_waiter_has_run() {
    cached(VIRTUAL, |r, cache, list| {
        let (other, [first, second]) = (
            r.immediate(),
            [(); 2].map(|()| take(r, cache, EventKind::HOST)),
        );
        let gate = r.gate(other);
        r.work(list, cache.signal(&first));
        let (signal, waits) = (cache.signal(&second), cache.wait_list(&[&first], &second));
        unsafe {
            r.ze.ze_command_list_append_launch_kernel(
                other,
                r.kernel(),
                &ONE,
                signal,
                1,
                waits.as_mut_ptr(),
            )
        }
        .unwrap();
        assert_eq!(cache.wait(&first, PATIENCE), Ok(true));
        let handle = first.handle();
        cache.release(first);
        assert!(r.is_signalled(handle));
        r.signal(gate);
        assert_eq!(cache.wait(&second, PATIENCE), Ok(true));
        assert!(!r.is_signalled(handle));

        // A waiter that never reaches the driver lets go of them too.
        let unused = take(r, cache, EventKind::HOST);
        cache.wait_list(&[&second], &unused);
        cache.release(second);
        cache.release(unused);
    });
}

#[test]
fn barrier_waits_for_its_list_or_for_its_events() {
    cached(VIRTUAL, |r, cache, list| unsafe {
        let gate = r.gate(list);
        r.work(list, NONE);
        let all = cache.barrier(list, r.device, EventKind::HOST, &[]).unwrap();
        let after = cache
            .barrier(r.immediate(), r.device, EventKind::HOST, &[&all])
            .unwrap();
        r.run_unseen();
        assert_eq!(cache.wait(&after, Duration::ZERO), Ok(false));
        r.signal(gate);
        assert_eq!(
            (cache.wait(&after, PATIENCE), r.gpu.executions().len()),
            (Ok(true), 1)
        );

        r.gpu
            .fail(
                ApiId::zeCommandListAppendBarrier,
                ze::Result::ERROR_OUT_OF_HOST_MEMORY,
                1,
            )
            .unwrap();
        cache
            .barrier(list, r.device, EventKind::HOST, &[&after])
            .unwrap_err();
        [all, after].into_iter().for_each(|it| cache.release(it));
    });
}

#[test]
fn host_waits_for_a_hidden_event_through_a_proxy_and_both_are_reused() {
    cached("newest+clock=virtual+hidden-events", |r, cache, list| {
        let other = r.immediate();
        for ran in 1..=300 {
            let hidden = take(r, cache, EventKind::DEVICE);
            r.work(list, cache.signal(&hidden));
            let proxy = unsafe { cache.host_proxy(other, &hidden) }.unwrap();
            assert_eq!(cache.wait(&proxy, Duration::ZERO), Ok(false), "{ran}");
            assert_eq!(
                (
                    cache.wait(&proxy, PATIENCE),
                    cache.wait(&hidden, Duration::ZERO)
                ),
                (Ok(true), Ok(true))
            );
            let itself = unsafe { cache.host_proxy(other, &proxy) }.unwrap();
            assert_eq!(itself.handle(), proxy.handle());
            [hidden, proxy, itself]
                .into_iter()
                .for_each(|it| cache.release(it));
        }
        assert_eq!((cache.created(), r.calls("zeEventPoolCreate")), (2, 2));
    });
}

#[test]
fn dropping_keeps_only_what_is_in_flight_and_destroy_keeps_nothing() {
    bare(VIRTUAL, |r| unsafe {
        let (list, live) = (r.immediate(), || {
            [
                r.live("ze_event_handle_t"),
                r.live("ze_event_pool_handle_t"),
            ]
        });
        let (mut cache, gate) = (EventCache::new(r.ze, r.context), r.gate(list));
        let [flying, idle] =
            [EventKind::HOST, EventKind::TIMESTAMP].map(|kind| take(&r, &mut cache, kind));
        let handle = cache.signal(&flying);
        r.work(list, handle);
        [flying, idle].into_iter().for_each(|it| cache.release(it));
        drop(cache);
        assert_eq!(live(), [2, 2]);
        r.signal(gate);
        r.wait(handle);

        let mut cache = EventCache::new(r.ze, r.context);
        let kept = take(&r, &mut cache, EventKind::DEVICE);
        r.work(list, cache.signal(&kept));
        r.sync(list);
        cache.destroy();
        assert_eq!(live(), [2, 2]);
    });
}

#[test]
fn long_chain_of_waits_that_never_ran_is_released() {
    cached(VIRTUAL, |r, cache, _| {
        let mut last = take(r, cache, EventKind::HOST);
        for _ in 0..5_000 {
            let next = take(r, cache, EventKind::HOST);
            cache.wait_list(&[&last], &next);
            cache.release(std::mem::replace(&mut last, next));
        }
        let small = std::thread::Builder::new().stack_size(128 << 10);
        std::thread::scope(|scope| _ = small.spawn_scoped(scope, || cache.release(last)).unwrap());
    });
}

#[test]
fn device_that_stays_far_behind_costs_few_queries_for_each_event() {
    cached("newest+clock=manual", |r, cache, list| {
        let kernel = r.named("even", Duration::from_micros(10));
        let launch = |cache: &mut EventCache| {
            let event = take(r, cache, EventKind::HOST);
            r.launch(list, kernel, cache.signal(&event));
            cache.release(event);
        };
        (0..1024).for_each(|_| launch(cache));
        for _ in 0..500 {
            r.gpu.advance(Duration::from_micros(10));
            launch(cache);
        }
        let queries = r.calls("zeEventQueryStatus");
        assert!(queries < 20 * 1524 && cache.created() <= 1280, "{queries}");
        r.run_unseen();
    });
}

#[test]
fn idle_list_frees_its_hidden_events() {
    cached("newest+clock=virtual+hidden-events", |r, cache, list| {
        let kernel = r.kernel();
        let mut last = unsafe { cache.barrier(list, r.device, EventKind::DEVICE, &[]) }.unwrap();
        for launched in 1..=10_000 {
            let event = take(r, cache, EventKind::DEVICE);
            cache.wait_list(&[&last], &event);
            r.launch(list, kernel, cache.signal_on(list, &event));
            cache.release(std::mem::replace(&mut last, event));
            if launched % 100 == 0 {
                r.sync(list);
                unsafe { cache.mark_idle(list) };
            }
        }
        assert_eq!(cache.wait(&last, Duration::ZERO), Ok(true));
        cache.release(last);
        assert_eq!(cache.created(), 101);
    });
}

#[test]
fn idle_list_frees_no_event_that_another_list_signals_or_waits_for() {
    cached(VIRTUAL, |r, cache, list| unsafe {
        let other = r.in_order();
        let gate = r.gate(other);
        // This event was on `list` once, and is now on `other`.
        let first = cache.barrier(list, r.device, EventKind::HOST, &[]).unwrap();
        let handle = first.handle();
        assert_eq!(cache.wait(&first, PATIENCE), Ok(true));
        cache.release(first);
        let awaited = cache
            .barrier(list, r.device, EventKind::DEVICE, &[])
            .unwrap();
        let waiter = cache.host_proxy(other, &awaited).unwrap();
        assert_eq!(waiter.handle(), handle);
        let awaited_handle = awaited.handle();
        cache.release(awaited);

        r.sync(list);
        cache.mark_idle(list);
        assert_eq!(cache.wait(&waiter, Duration::ZERO), Ok(false));
        assert!(r.is_signalled(awaited_handle));

        r.signal(gate);
        r.sync(other);
        cache.mark_idle(other);
        assert!(!r.is_signalled(awaited_handle));
        cache.release(waiter);
    });
}

#[test]
fn one_threads_wait_does_not_block_anothers_take() {
    bare("newest", |r| unsafe {
        let (entered, has_entered) = mpsc::channel();
        let _tracer = Tracer::builder()
            .before(move |_: &ze::EventHostSynchronize| _ = entered.send(()))
            .attach(&r.lz)
            .unwrap();
        let (list, mut cache) = (r.in_order(), EventCache::new(r.ze, r.context));
        let gate = r.gate(list);
        let event = cache.barrier(list, r.device, EventKind::HOST, &[]).unwrap();
        let cache = Mutex::new(cache);
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| EventCache::wait_unlocked(&cache, &event, PATIENCE));
            has_entered.recv().unwrap();
            // The wait can end only after this `take`, or by its timeout.
            let _other = take(&r, &mut cache.lock().unwrap(), EventKind::HOST);
            r.signal(gate);
            assert_eq!(waiter.join().unwrap(), Ok(true));
        });
    });
}

#[test]
fn ipc_pools_are_few() {
    cached(VIRTUAL, |r, cache, _| {
        let mut kind = EventKind::TIMESTAMP;
        kind.in_order = true;
        let events: Vec<_> = (0..4097).map(|_| take(r, cache, kind)).collect();
        assert_eq!(r.calls("zeEventPoolCreate"), 2);
        events.into_iter().for_each(|it| cache.release(it));
    });
}
