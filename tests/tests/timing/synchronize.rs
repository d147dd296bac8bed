//! Every way to wait and none, pauses, and clocks that wrap.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use level_zero::{Tracer, query, ze};
use level_zero_timing::{Timing, Untimed};

use crate::rig::*;

#[test]
fn every_way_of_waiting_collects() {
    timed(VIRTUAL, |r| unsafe {
        let (ze, queue, immediate, event) = (r.ze, r.queue(0), r.immediate(), r.event(STAMPED));
        let fence = query(|out| ze.ze_fence_create(queue, &Default::default(), out)).unwrap();
        let waits: [&dyn Fn(); 9] = [
            &|| r.wait(event),
            &|| while !r.is_signalled(event) {},
            &|| ze.ze_fence_host_synchronize(fence, LONG).unwrap(),
            &|| while ze.ze_fence_query_status(fence).is_err() {},
            &|| r.drain(queue),
            &|| while ze.ze_command_queue_synchronize(queue, 0).is_err() {},
            &|| ze.ze_device_synchronize(r.device).unwrap(),
            &|| {
                std::thread::spawn(move || ze.ze_event_host_synchronize(event, LONG))
                    .join()
                    .unwrap()
                    .unwrap()
            },
            &|| {
                ze.ze_command_list_append_wait_on_events(immediate, 1, &mut { event })
                    .unwrap();
                r.sync(immediate);
            },
        ];
        for (done, wait) in waits.iter().enumerate() {
            let mut list = r.regular(|list| r.work(list, event));
            ze.ze_command_queue_execute_command_lists(queue, 1, &mut list, fence)
                .unwrap();
            assert_eq!(r.records().len(), done);
            wait();
            r.all_timed(done + 1);
            r.reset(event);
        }
    });
}

#[test]
fn program_that_never_waits_needs_only_a_few_events() {
    bare(VIRTUAL, |r| {
        let timing = r.attach(Timing::builder());
        let (queue, immediate, kernel) = (r.queue(0), r.immediate(), r.kernel());
        let list = r.regular(|list| r.work(list, NONE));
        for _ in 0..100 {
            (0..10).for_each(|_| r.launch(immediate, kernel, NONE));
            r.execute(queue, &[list, list]);
            r.run_unseen();
        }
        let (records, events) = (r.records().len(), r.calls("zeEventCreate"));
        assert!(
            records > 1100 && events < 100,
            "{records} records, {events} events"
        );
        assert!(timing.flush(Duration::ZERO));
        r.all_timed(1200);
    });
}

#[test]
fn commands_past_the_limit_in_flight_are_counted() {
    bare("newest+clock=manual", |r| {
        let _timing = r.attach(Timing::builder());
        let (list, kernel) = (r.immediate(), r.kernel());
        (0..(1 << 16) + 3).for_each(|_| r.launch(list, kernel, NONE));
        let reasons: Vec<_> = r.records().iter().map(|it| it.span).collect();
        assert_eq!(reasons, [Err(Untimed::TooManyInFlight); 3]);
        assert_eq!(r.calls("zeEventCreate"), 1 << 16);
        r.gpu.lose_device();
    });
}

#[test]
fn pause_is_decided_at_submission() {
    timed(VIRTUAL, |r| {
        let (queue, immediate, event) = (r.queue(0), r.immediate(), r.event(PLAIN));
        let pause = |paused| r.recorder.paused.store(paused, SeqCst);
        r.work(immediate, NONE);
        pause(true);
        r.work(immediate, event);
        let list = r.regular(|list| r.work(list, NONE));
        r.execute(queue, &[list]);
        pause(false);
        r.execute(queue, &[list]);
        pause(true);
        r.wait(event);
        r.drain(queue);
        r.check(2, &[]);
        assert_eq!(r.names(), ["k1", "k3"]);
    });
}

#[test]
fn pause_that_flips_in_the_middle_of_a_call_changes_nothing_for_it() {
    bare(VIRTUAL, |r| {
        let _timing = r.attach(Timing::builder());
        let recorder = r.recorder.clone();
        let flip =
            move |_: &ze::CommandListAppendLaunchKernel| _ = recorder.paused.fetch_not(SeqCst);
        let _flipper = Tracer::builder()
            .innermost()
            .before(flip)
            .attach(&r.lz)
            .unwrap();
        let list = r.immediate();
        for _ in 0..4 {
            let event = r.event(PLAIN);
            r.work(list, event);
            r.wait(event);
        }
        r.check(2, &[]);
        assert_eq!(r.names(), ["k1", "k3"]);
    });
}

#[test]
fn kernel_that_spans_a_wrap_has_its_time() {
    for persona in ["newest+clock=virtual+wrap", "24.35+clock=virtual+wrap"] {
        timed(persona, |r| {
            let list = r.immediate();
            (0..20).for_each(|_| r.work(list, NONE));
            r.sync(list);
            r.all_timed(20);
        });
    }
}

#[test]
fn clock_may_wrap_several_times_between_two_waits() {
    // 21 bits wrap every 109 ms. The host's clock has to keep step, so these take real time.
    const PERIOD: u64 = 109_226_667;
    for persona in ["newest+bits=21/21", "newest+bits=36/21+wrap"] {
        timed(persona, |r| {
            let (list, long) = (
                r.immediate(),
                r.named("long", Duration::from_nanos(PERIOD * 9 / 10)),
            );
            (0..4).for_each(|_| r.launch(list, long, NONE));
            r.sync(list);
            std::thread::sleep(Duration::from_nanos(PERIOD * 5 / 2));
            r.work(list, NONE);
            std::thread::sleep(Duration::from_nanos(PERIOD * 5 / 2));
            r.sync(list);
            r.all_timed(5);
            let (records, log) = (r.records(), r.gpu.executions());
            let offset = |index: usize| records[index].span.unwrap().start_ns - log[index].start_ns;
            (1..5).for_each(|index| {
                assert!(
                    offset(index).abs_diff(offset(0)) < PERIOD / 2,
                    "{records:#?} {log:#?}"
                )
            });
        });
    }
}
