//! What a tracer does on any mechanism. It uses only functions of 1.0, which all of them see.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use level_zero::decode::Outputs;
use level_zero::ze::{self, DriverGetApiVersion as Called};
use level_zero::{ApiId, Driver, Error, LevelZero, Mechanism, Tracer, TracerBuilder, untraced};

#[derive(Clone, Copy)]
pub(crate) struct Subject {
    /// What the tracers attach to.
    pub(crate) lz: LevelZero,
    /// What the calls go through.
    pub(crate) driver: Driver,
    pub(crate) mechanism: Mechanism,
}

pub(crate) fn run(subject: Subject) {
    for case in [
        tracers_run_in_the_order_of_attaching,
        innermost_tracers_run_inside_all_others,
        call_comes_between_prologue_and_epilogue,
        driver_and_later_hooks_see_changed_arguments,
        each_epilogue_gets_its_own_state,
        calls_in_hooks_are_not_traced,
        hooks_on_every_function_decode_the_call,
        hook_disables_enables_attaches_and_drops_tracers,
        epilogue_runs_when_disabled_mid_call,
        prologues_and_epilogues_match_while_tracers_come_and_go,
        panics_are_contained_and_counted,
        hooks_answer_for_the_driver_or_are_refused,
        unseen_functions_are_named,
        typed_epilogue_reads_what_the_driver_wrote,
    ] {
        case(subject);
    }
}

impl Subject {
    fn try_attach(self, builder: TracerBuilder) -> Result<Tracer, Error> {
        builder.mechanism(self.mechanism).attach(&self.lz)
    }

    #[track_caller]
    fn attach(self, builder: TracerBuilder) -> Tracer {
        let tracer = self.try_attach(builder).unwrap();
        assert_eq!(tracer.mechanism(), self.mechanism);
        tracer
    }

    fn call(self) {
        assert_eq!(self.driver.api_version().unwrap().major, 1);
    }
}

/// What hooks have noted. The number of its owners tells whether their closures are still alive.
#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    fn add(&self, note: impl ToString) {
        self.0.lock().unwrap().push(note.to_string());
    }

    fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(" ")
    }

    fn closures(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    fn pair(&self, name: u32) -> TracerBuilder {
        let (before, after) = (self.clone(), self.clone());
        Tracer::builder().around(
            move |_: &Called| before.add(format!("P{name}")),
            move |_, _, ()| after.add(format!("E{name}")),
        )
    }
}

fn tracers_run_in_the_order_of_attaching(it: Subject) {
    let notes = Notes::default();
    // By now the call takes the shortcut of a function with no hook.
    (0..3).for_each(|_| it.call());
    let tracers = [1, 2, 3].map(|name| it.attach(notes.pair(name)));
    it.call();
    it.driver.properties().unwrap();
    assert_eq!(notes.take(), "P1 P2 P3 E1 E2 E3");
    tracers[0].disable();
    it.call();
    assert_eq!(notes.take(), "P2 P3 E2 E3");
    tracers[0].enable();
    it.call();
    assert_eq!(notes.take(), "P1 P2 P3 E1 E2 E3");
    assert_eq!(notes.closures(), 6);
    drop(tracers);
    it.call();
    assert_eq!((notes.take().as_str(), notes.closures()), ("", 0));
}

fn innermost_tracers_run_inside_all_others(it: Subject) {
    let notes = Notes::default();
    let _tracers = [1, 2, 3, 4].map(|name| {
        let (before, after) = (notes.clone(), notes.clone());
        let builder = Tracer::builder().around(
            move |_: &Called| (before.add(format!("P{name}")), name).1,
            move |_, _, state| after.add(format!("E{state}")),
        );
        it.attach(if name % 2 == 0 {
            builder.innermost()
        } else {
            builder
        })
    });
    it.call();
    assert_eq!(notes.take(), "P1 P3 P2 P4 E2 E4 E1 E3");
}

fn call_comes_between_prologue_and_epilogue(it: Subject) {
    // SAFETY: the caller's variable is initialised, and lives as long as the call.
    let is_written = |params: &Called| unsafe { params.version.get().read() }.0 != 0;
    let notes = Notes::default();
    let own = notes.clone();
    let _tracer = it.attach(
        Tracer::builder().around(is_written, move |params, result, before| {
            own.add(format!("{before} {} {result}", is_written(params)));
        }),
    );
    let mut version = ze::ApiVersion(0);
    // SAFETY: the handle is the driver's, and the output is a local.
    unsafe {
        it.driver
            .ze_driver_get_api_version(it.driver.handle(), &mut version)
    }
    .unwrap();
    assert_eq!(notes.take(), "false true SUCCESS");
}

fn driver_and_later_hooks_see_changed_arguments(it: Subject) {
    let (mut given, mut elsewhere) = (ze::ApiVersion(0), ze::ApiVersion(0));
    let (address, notes) = ((&raw mut elsewhere).expose_provenance(), Notes::default());
    let own = notes.clone();
    // SAFETY: the other variable is as good an output, and outlives the only call.
    let redirect = move |params: &Called| unsafe { params.version.set(address as *mut _) };
    let tracers = [
        Tracer::builder().before(redirect),
        Tracer::builder().before(move |params: &Called| own.add(params.version.get().addr())),
    ]
    .map(|builder| it.attach(builder));
    // SAFETY: the handle is the driver's, and the output is a local.
    unsafe {
        it.driver
            .ze_driver_get_api_version(it.driver.handle(), &mut given)
    }
    .unwrap();
    drop(tracers);
    assert_eq!((given.0, elsewhere.0 >> 16), (0, 1));
    assert_eq!(notes.take(), address.to_string());
}

fn each_epilogue_gets_its_own_state(it: Subject) {
    let notes = Notes::default();
    let [a, b, c] = [(); 3].map(|()| notes.clone());
    let _tracer = it.attach(
        Tracer::builder()
            .around(|_: &Called| 7_u8, move |_, _, byte| a.add(byte))
            .around(
                |_: &Called| [u128::MAX; 16],
                move |_, _, all| b.add(all == [u128::MAX; 16]),
            )
            .around(
                move |_: &Called| c.clone(),
                |_, _, notes| notes.add("owned"),
            ),
    );
    it.call();
    assert_eq!(
        (notes.take().as_str(), notes.closures()),
        ("7 true owned", 3)
    );
}

fn calls_in_hooks_are_not_traced(it: Subject) {
    let notes = Notes::default();
    let _watcher = it.attach(notes.pair(1));
    let _caller =
        it.attach(Tracer::builder().around(move |_: &Called| it.call(), move |_, _, ()| it.call()));
    it.call();
    untraced(|| it.call());
    assert_eq!(notes.take(), "P1 E1");
}

fn hooks_on_every_function_decode_the_call(it: Subject) {
    let notes = Notes::default();
    let own = notes.clone();
    let builder = Tracer::builder().after_every(move |call| own.add(call));
    let _tracer = it.attach(builder.only(|id| id != ApiId::zeDriverGetApiVersion));
    it.call();
    let version = it.driver.properties().unwrap().driver_version;
    let line = notes.take();
    assert!(
        line.starts_with("zeDriverGetProperties(hDriver: 0x"),
        "{line}"
    );
    assert!(
        line.ends_with(&format!("driverVersion: {version}}}) = SUCCESS")),
        "{line}"
    );
}

fn hook_disables_enables_attaches_and_drops_tracers(it: Subject) {
    let (notes, slot) = (Notes::default(), Arc::new(Mutex::new(Vec::<Tracer>::new())));
    let (tracers, step) = (slot.clone(), AtomicUsize::new(0));
    let (other, late) = (it.attach(notes.pair(1)), Mutex::new(Some(notes.pair(3))));
    let own = it.attach(notes.pair(2).before(move |_: &Called| {
        let mut tracers = tracers.lock().unwrap();
        match step.fetch_add(1, SeqCst) {
            0 => tracers[0].disable(),
            1 => tracers[0].enable(),
            2 => tracers.push(it.attach(late.lock().unwrap().take().unwrap())),
            _ => tracers.clear(),
        }
    }));
    slot.lock().unwrap().extend([other, own]);
    for expected in ["P1 P2 E1 E2", "P2 E2", "P1 P2 E1 E2", "P1 P2 P3 E1 E2 E3"] {
        it.call();
        assert_eq!(notes.take(), expected);
    }
    assert_eq!(notes.closures(), 0);
    it.call();
    assert_eq!(notes.take(), "");
}

fn epilogue_runs_when_disabled_mid_call(it: Subject) {
    let (notes, gate) = (Notes::default(), Arc::new(Barrier::new(2)));
    let (own, calls) = (gate.clone(), AtomicUsize::new(0));
    let tracer = it.attach(notes.pair(1).before(move |_: &Called| {
        if calls.fetch_add(1, SeqCst) == 0 {
            own.wait();
            own.wait();
        }
    }));
    let caller = thread::spawn(move || it.call());
    gate.wait();
    tracer.disable();
    it.call();
    assert_eq!(notes.take(), "P1");
    // Intel's own tracers refuse this while a call is in flight.
    tracer.enable();
    it.call();
    assert_eq!(notes.take(), "P1 E1");
    drop(tracer);
    assert_eq!(notes.closures(), 2);
    gate.wait();
    caller.join().unwrap();
    assert_eq!((notes.take().as_str(), notes.closures()), ("E1", 0));
}

fn prologues_and_epilogues_match_while_tracers_come_and_go(it: Subject) {
    let counts = Arc::new([const { AtomicUsize::new(0) }; 2]);
    let churn = || {
        for _ in 0..8 {
            let (before, after) = (counts.clone(), counts.clone());
            let tracer = it.attach(Tracer::builder().around(
                move |_: &Called| {
                    before[0].fetch_add(1, SeqCst);
                    thread::yield_now();
                },
                move |_, _, ()| _ = after[1].fetch_add(1, SeqCst),
            ));
            it.call();
            tracer.disable();
            it.call();
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(churn)));
    let [prologues, epilogues] = Arc::into_inner(counts)
        .expect("a closure lives")
        .map(AtomicUsize::into_inner);
    assert!(prologues >= 24);
    assert_eq!(prologues, epilogues);
}

fn panics_are_contained_and_counted(it: Subject) {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }

    let (notes, bombs) = (Notes::default(), [Bomb, Bomb].map(Arc::new));
    let (own, [first, second]) = (notes.clone(), bombs);
    let faulty = it.attach(
        Tracer::builder()
            .around(
                |_: &Called| panic!("on purpose"),
                move |_, _, ()| own.add("no state"),
            )
            .after::<Called>(|_, _| std::panic::resume_unwind(Box::new(Bomb)))
            .before(move |_: &Called| _ = Arc::strong_count(&first))
            .before(move |_: &Called| _ = Arc::strong_count(&second)),
    );
    let sound = it.attach(notes.pair(2));
    it.call();
    it.call();
    assert_eq!(notes.take(), "P2 E2 P2 E2");
    assert_eq!((faulty.panics(), sound.panics()), (4, 0));
    drop(faulty);
    assert_eq!(notes.closures(), 2);
}

fn hooks_answer_for_the_driver_or_are_refused(it: Subject) {
    // SAFETY: it writes the only output, which the caller has vouched for.
    let instead = unsafe {
        Tracer::builder().instead(|params: &Called| {
            params.version.get().write(ze::ApiVersion::new(9, 9));
            Some(ze::Result::SUCCESS)
        })
    };
    let fail = Tracer::builder().fail_every(|_| Some(ze::Result::ERROR_DEVICE_LOST));
    if it.mechanism != Mechanism::Wrappers {
        for builder in [instead, fail] {
            let error = it.try_attach(builder).unwrap_err().to_string();
            assert!(
                error.ends_with("it cannot keep a call from the driver"),
                "{error}"
            );
        }
        return;
    }
    let notes = Notes::default();
    let _tracers = [instead, fail, notes.pair(3)].map(|builder| it.attach(builder));
    assert_eq!(it.driver.api_version().unwrap().major, 9);
    assert_eq!(notes.take(), "P3 E3");
    let mut properties = ze::DriverProperties::default();
    // SAFETY: the handle is the driver's, and the output is a local.
    let failed = unsafe {
        it.driver
            .ze_driver_get_properties(it.driver.handle(), &mut properties)
    };
    assert_eq!(failed.unwrap_err().status(), ze::Result::ERROR_DEVICE_LOST);
    assert_eq!(properties.driver_version, 0);
}

fn unseen_functions_are_named(it: Subject) {
    let sysman = || Tracer::builder().before(|_: &level_zero::zes::DeviceGetProperties| {});
    let tracer = it.attach(sysman().before(|_: &Called| {}));
    if it.mechanism == Mechanism::Wrappers {
        return assert_eq!(tracer.unseen(), []);
    }
    assert_eq!(tracer.unseen(), [ApiId::zesDeviceGetProperties]);
    let error = it.try_attach(sysman()).unwrap_err().to_string();
    assert!(
        error.ends_with("none of the hooked functions, such as zesDeviceGetProperties"),
        "{error}"
    );
}

fn typed_epilogue_reads_what_the_driver_wrote(it: Subject) {
    let notes = Notes::default();
    let own = notes.clone();
    let hook = move |params: &ze::DeviceGet, _, outputs: Outputs<'_, '_>| {
        let (count, devices) = (
            outputs.get(&params.p_count),
            outputs.array(&params.ph_devices),
        );
        let as_value = outputs.get(&params.ph_devices);
        own.add(format!(
            "{count:?} {} {as_value:?}",
            devices.iter().filter(|it| !it.is_null()).count()
        ));
    };
    let _tracer = it.attach(Tracer::builder().after_with_outputs(hook));
    it.driver.devices().unwrap();
    assert_eq!(notes.take(), "Some(1) 0 None Some(1) 1 None");
    if it.mechanism == Mechanism::Wrappers {
        let _faults =
            it.attach(Tracer::builder().fail_every(|_| Some(ze::Result::ERROR_DEVICE_LOST)));
        it.driver.devices().unwrap_err();
        assert_eq!(notes.take(), "None 0 None");
    }
}
