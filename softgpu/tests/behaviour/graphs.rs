use std::ptr::{null, null_mut};

use level_zero_api::ze;

use crate::rig::*;

type Executable = ze::ExecutableGraphHandle;

const VIRTUAL: &str = "+clock=virtual+log";
const YES: Outcome = Err(ze::Result::QUERY_TRUE);
const NO: Outcome = Err(ze::Result::QUERY_FALSE);
const WHILE_CAPTURING: Outcome = Err(ze::Result::ERROR_GRAPH_CAPTURE_UNSUPPORTED);

fn begin(list: List) -> Outcome {
    unsafe { API.ze_command_list_begin_graph_capture_ext(list, null()) }
}

fn end(list: List) -> (Outcome, ze::GraphHandle) {
    let mut graph = Default::default();
    (
        unsafe { API.ze_command_list_end_graph_capture_ext(list, null(), &mut graph) },
        graph,
    )
}

fn is_capturing(list: List) -> Outcome {
    unsafe { API.ze_command_list_is_graph_capture_enabled_ext(list) }
}

fn instantiate(graph: ze::GraphHandle) -> Outcome<Executable> {
    let mut executable = Default::default();
    unsafe { API.ze_graph_instantiate_ext(graph, null(), &mut executable) }.map(|()| executable)
}

fn captured(list: List, record: impl FnOnce() -> Outcome) -> Outcome<Executable> {
    begin(list)?;
    record()?;
    let (outcome, graph) = end(list);
    outcome.and_then(|()| instantiate(graph))
}

fn run(list: List, graph: Executable, signal: Event, waits: &[Event]) -> Outcome {
    let (count, waits) = (waits.len() as u32, waits.as_ptr().cast_mut());
    unsafe { API.ze_command_list_append_graph_ext(list, graph, null(), signal, count, waits) }
}

fn counter_based(rig: &Rig, flags: ze::EventCounterBasedFlags) -> Event {
    let desc = ze::EventCounterBasedDesc {
        flags,
        ..Default::default()
    };
    out(|it| unsafe { API.ze_event_counter_based_create(rig.context, rig.device, &desc, it) })
}

#[test]
fn captured_work_runs_only_with_each_append_of_its_graph() {
    on(VIRTUAL, |rig| unsafe {
        let (list, [inner, gate, done]) = (rig.immediate(), [(); 3].map(|()| rig.event()));
        let graph = captured(list, || {
            assert_eq!(is_capturing(list), YES);
            launch(list, rig.kernel(c"a"), inner, &[])?;
            launch(list, rig.kernel(c"b"), NONE, &[])
        })?;
        run(list, graph, done, &[gate])?;
        rig.advance(micros(100));
        assert_eq!(
            (
                is_capturing(list),
                status(inner),
                status(done),
                rig.ran().len()
            ),
            (NO, NOT_READY, NOT_READY, 0)
        );

        API.ze_event_host_signal(gate)?;
        API.ze_event_host_synchronize(done, FOR_EVER)?;
        assert_eq!(
            (rig.ran().len(), stamps(inner)[1] - stamps(inner)[0]),
            (2, 192)
        );
        launch(list, rig.kernel(c"c"), NONE, &[])?;
        run(list, graph, NONE, &[])?;
        finish(list)?;
        assert_eq!(
            rig.ran(),
            [
                "a 100..110",
                "b 110..120",
                "c 120..130",
                "a 130..140",
                "b 140..150"
            ]
        );
        Ok(())
    });
}

#[test]
fn runs_of_one_executable_take_turns_and_those_of_two_do_not() {
    on(VIRTUAL, |rig| unsafe {
        let lists = [(); 3].map(|()| rig.immediate());
        let first = captured(lists[0], || launch(lists[0], rig.kernel(c"a"), NONE, &[]))?;
        let second = instantiate(out(|it| {
            API.ze_executable_graph_get_source_graph_ext(first, it)
        }))?;
        for (list, graph) in lists.into_iter().zip([first, first, second]) {
            run(list, graph, NONE, &[])?;
        }
        rig.advance(micros(100));
        assert_eq!(rig.ran(), ["a 0..10", "a 0..10", "a 10..20"]);
        Ok(())
    });
}

#[test]
fn a_graph_is_made_filled_once_and_destroyed() {
    on("", |rig| unsafe {
        let (list, graph) = (
            rig.immediate(),
            out(|it| API.ze_graph_create_ext(rig.context, null(), it)),
        );
        let into = |list| API.ze_command_list_begin_capture_into_graph_ext(list, graph, null());
        into(list)?;
        assert_eq!(API.ze_graph_is_empty_ext(graph), YES);
        assert_eq!(
            [into(rig.immediate()), instantiate(graph).map(drop)],
            [INVALID; 2]
        );
        assert_eq!(out(|it| API.ze_command_list_get_graph_ext(list, it)), graph);
        launch(list, rig.kernel(c"a"), NONE, &[])?;
        assert_eq!(end(list), (Ok(()), graph));
        assert_eq!(
            [API.ze_graph_is_empty_ext(graph), into(list)],
            [NO, INVALID]
        );
        assert_eq!(
            out(|it| API.ze_graph_get_primary_command_list_ext(graph, it)),
            list
        );

        let live = || {
            rig.live_objects()
                .iter()
                .filter(|it| it.kind.contains("graph"))
                .count()
        };
        let executable = instantiate(graph)?;
        assert_eq!(live(), 2);
        API.ze_executable_graph_destroy_ext(executable)?;
        API.ze_graph_destroy_ext(graph)?;
        assert_eq!(
            (live(), run(list, executable, NONE, &[])),
            (0, Err(ze::Result::ERROR_INVALID_NULL_HANDLE))
        );

        begin(list)?;
        API.ze_graph_destroy_ext(out(|it| API.ze_command_list_get_graph_ext(list, it)))?;
        assert_eq!(is_capturing(list), NO);
        Ok(())
    });
}

#[test]
fn a_list_that_waits_for_captured_work_is_captured_too() {
    on(VIRTUAL, |rig| {
        let [primary, child, other] = [(); 3].map(|()| rig.immediate());
        let [fork, join] = [(); 2].map(|()| rig.event());
        let graph = captured(primary, || {
            launch(primary, rig.kernel(c"a"), fork, &[])?;
            launch(child, rig.kernel(c"b"), join, &[fork])?;
            launch(other, rig.kernel(c"other"), NONE, &[])?;
            finish(other)?;
            assert_eq!(
                [is_capturing(child), is_capturing(other), end(child).0],
                [YES, NO, INVALID]
            );
            launch(primary, rig.kernel(c"c"), NONE, &[join])
        })?;
        assert_eq!(is_capturing(child), NO);
        run(primary, graph, NONE, &[])?;
        finish(primary)?;
        assert_eq!(
            rig.ran(),
            ["other 0..10", "a 10..20", "b 20..30", "c 30..40"]
        );
        Ok(())
    });
}

#[test]
fn work_of_a_fork_that_its_parent_does_not_wait_for_spoils_the_graph() {
    on("", |rig| unsafe {
        let [primary, child, grandchild] = [(); 3].map(|()| rig.immediate());
        let ([a, b, c, d], kernel) = ([(); 4].map(|()| rig.event()), rig.kernel(c"k"));
        let step = |(list, signal, mut wait, works): (List, Event, Event, bool)| match (works, wait)
        {
            (true, NONE) => launch(list, kernel, signal, &[]),
            (true, _) => launch(list, kernel, signal, &[wait]),
            _ => API.ze_command_list_append_barrier(list, signal, 1, &mut wait),
        };
        let (forks, joins) = ((grandchild, c, b, true), (primary, NONE, b, false));
        for (steps, is_valid) in [
            (&[][..], false),
            (&[joins], true),
            (&[joins, (child, NONE, NONE, true)], false),
            (&[joins, (child, d, a, false)], true),
            (&[forks, (child, NONE, c, false), joins], false),
            (
                &[forks, (child, d, c, false), (primary, NONE, d, false)],
                true,
            ),
        ] {
            begin(primary)?;
            let start = [(primary, a, NONE, true), (child, b, a, true)];
            start.iter().chain(steps).copied().try_for_each(step)?;
            let (outcome, graph) = end(primary);
            let answers = [
                outcome,
                API.ze_graph_is_empty_ext(graph),
                instantiate(graph).map(drop),
            ];
            let spoilt = [
                Err(ze::Result::ERROR_GRAPH_UNJOINED_FORKS),
                Err(ze::Result::ERROR_INVALID_GRAPH),
                INVALID,
            ];
            assert_eq!(
                answers,
                if is_valid {
                    [Ok(()), NO, Ok(())]
                } else {
                    spoilt
                },
                "{steps:?}"
            );
        }
        Ok(())
    });
}

#[test]
fn a_counter_based_event_stays_inside_its_graph_unless_it_is_external() {
    on("+clock=manual", |rig| unsafe {
        let (list, other, kernel) = (rig.immediate(), rig.immediate(), rig.kernel(c"k"));
        let internal = counter_based(rig, Default::default());
        let external = counter_based(rig, ze::EventCounterBasedFlags::GRAPH_EXTERNAL);
        let graph = captured(list, || {
            launch(list, kernel, internal, &[])?;
            assert_eq!(
                launch(other, kernel, internal, &[]),
                Err(ze::Result::ERROR_GRAPH_INTERNAL_EVENT)
            );
            launch(list, kernel, external, &[internal])
        })?;
        API.ze_event_destroy(internal)?;
        for _ in 0..2 {
            run(list, graph, NONE, &[])?;
            rig.advance(micros(19));
            assert_eq!(status(external), NOT_READY);
            rig.advance(micros(1));
            status(external)?;
        }
        Ok(())
    });
}

#[test]
fn what_a_capture_cannot_hold_is_refused() {
    on("", |rig| unsafe {
        let (list, other, event, kernel) = (
            rig.immediate(),
            rig.immediate(),
            rig.event(),
            rig.kernel(c"k"),
        );
        let mut regular = rig.regular(|_| Ok(()));
        let synchronous = rig.immediate_with(ze::CommandQueueDesc {
            mode: ze::CommandQueueMode::SYNCHRONOUS,
            ..Default::default()
        });
        let copier = rig.immediate_with(ze::CommandQueueDesc {
            ordinal: 1,
            ..Default::default()
        });
        let graph = captured(list, || Ok(()))?;
        assert_eq!(
            [
                begin(regular),
                begin(synchronous),
                run(regular, graph, NONE, &[])
            ],
            [INVALID; 3]
        );
        assert_eq!(
            run(copier, graph, NONE, &[]),
            Err(ze::Result::ERROR_INVALID_COMMAND_LIST_TYPE)
        );
        assert_eq!(
            [
                end(list).0,
                API.ze_command_list_get_graph_ext(list, &mut Default::default())
            ],
            [Err(ze::Result::ERROR_COMMAND_LIST_NOT_CAPTURING); 2]
        );

        begin(list)?;
        launch(list, kernel, event, &[])?;
        assert_eq!(begin(list), INVALID);
        let answers = [
            finish(list),
            API.ze_event_host_synchronize(event, 0),
            run(list, graph, NONE, &[]),
            API.ze_command_list_immediate_append_command_lists_exp(
                list,
                1,
                &mut regular,
                NONE,
                0,
                null_mut(),
            ),
        ];
        assert_eq!(answers, [WHILE_CAPTURING; 4]);
        begin(other)?;
        assert_eq!(
            launch(other, kernel, NONE, &[event]),
            Err(ze::Result::ERROR_GRAPH_CAPTURE_MERGE_ATTEMPT)
        );
        API.ze_command_list_destroy(list)?;
        launch(other, kernel, NONE, &[event])
    });
}

#[test]
fn experimental_functions_run_the_same_graphs_and_have_their_own_answers() {
    for persona in ["25.31", "newest"] {
        on(&format!("{persona}{VIRTUAL}"), |rig| unsafe {
            let (list, done) = (rig.immediate(), rig.event());
            let asked = || API.ze_command_list_is_graph_capture_enabled_exp(list);
            let graph = out(|it| API.ze_graph_create_exp(rig.context, it, null()));
            API.ze_command_list_begin_capture_into_graph_exp(list, graph, null())?;
            assert_eq!(asked(), Err(ze::Result(0x7fff_0000)));
            launch(list, rig.kernel(c"a"), NONE, &[])?;
            API.ze_command_list_end_graph_capture_exp(list, null_mut(), null())?;
            assert_eq!(asked(), Err(ze::Result(0x7fff_0001)));
            let executable = out(|it| API.ze_command_list_instantiate_graph_exp(graph, it, null()));
            let append = |signal| {
                API.ze_command_list_append_graph_exp(
                    list,
                    executable,
                    null(),
                    signal,
                    0,
                    null_mut(),
                )
            };
            append(NONE)?;
            append(done)?;
            API.ze_event_host_synchronize(done, FOR_EVER)?;
            assert_eq!(rig.ran().len(), 2);

            API.ze_executable_graph_destroy_exp(executable)?;
            API.ze_graph_destroy_exp(graph)?;
            let dead = Err(ze::Result::ERROR_INVALID_NULL_HANDLE);
            assert_eq!([append(NONE), API.ze_graph_destroy_exp(graph)], [dead; 2]);
            Ok(())
        });
    }
}

#[test]
fn capture_goes_on_until_its_end_can_tell_the_graph() {
    on("25.40", |rig| unsafe {
        let list = rig.immediate();
        let end = |out| API.ze_command_list_end_graph_capture_exp(list, out, null());
        API.ze_command_list_begin_graph_capture_exp(list, null())?;
        assert_eq!(end(null_mut()), INVALID);
        API.ze_graph_destroy_exp(out(end))
    });
}
