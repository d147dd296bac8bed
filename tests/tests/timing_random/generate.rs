//! Writing a program: propose steps at random, and keep those that the model finds valid.

use crate::model::Model;
use crate::program::*;

/// SplitMix64, so that a seed means the same program for ever.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    pub(crate) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// What the driver offers.
#[derive(Clone, Copy)]
pub(crate) struct Features {
    pub(crate) devices: usize,
    pub(crate) counters: bool,
    pub(crate) appends_lists: bool,
    pub(crate) mutable_lists: bool,
    pub(crate) graphs: bool,
    pub(crate) overlaps: bool,
}

/// The most rounds of proposals for a thread.
const ROUNDS: usize = 120;
const THREADS: usize = 3;

pub(crate) fn program(seed: u64, features: Features) -> Program {
    let mut random = Random(seed);
    let threads = random.pick(&[1, 1, 1, 2, THREADS]);
    let mut part =
        |thread| Writer::new(Random(random.below(usize::MAX) as u64), thread, features).write();
    Program((0..threads).map(&mut part).collect())
}

/// What a submission uses.
struct Footprint {
    stream: usize,
    slots: Vec<usize>,
    signals: Vec<usize>,
    resets: Vec<usize>,
}

impl Footprint {
    /// The timing takes it that a reset and a signal of one event run in the order of their submission.
    fn commutes(&self, other: &Self) -> bool {
        let meet = |left: &[usize], right: &[usize]| left.iter().any(|it| right.contains(it));
        self.stream != other.stream
            && !meet(&self.slots, &other.slots)
            && !meet(&self.signals, &other.resets)
            && !meet(&self.resets, &other.signals)
    }
}

struct Writer {
    random: Random,
    features: Features,
    model: Model,
    steps: Vec<Step>,
    last_id: Id,
}

impl Writer {
    fn new(mut random: Random, thread: usize, features: Features) -> Self {
        use EventKind::*;
        let streams = (0..1 + random.below(MAX_STREAMS)).map(|_| Stream {
            immediate: random.one_in(2),
            in_order: random.one_in(2),
            synchronous: random.one_in(10),
            engine: Engine {
                device: if random.one_in(5) {
                    random.below(features.devices)
                } else {
                    0
                },
                only_copies: random.one_in(5),
            },
        });
        let streams = streams.collect();
        let kinds = [
            Plain,
            Plain,
            Hidden,
            Ipc,
            Stamped,
            Stamped,
            Stamped,
            StampedIpc,
            Mapped,
            Counter,
            StampedCounter,
        ];
        let kinds = &kinds[..if features.counters { 11 } else { 9 }];
        let events = (0..1 + random.below(6))
            .map(|_| random.pick(kinds))
            .collect();
        let model = Model::new(streams, events, features.overlaps);
        Self {
            random,
            features,
            model,
            steps: Vec::new(),
            last_id: TIMESTAMPS_SIZE + 1 + thread,
        }
    }

    fn write(mut self) -> Part {
        let rounds = 10 + self.random.below(ROUNDS - 9);
        // Some programs hardly ever wait.
        let patience = self.random.pick(&[1, 1, 4, 30]);
        (0..rounds).for_each(|_| self.round(patience));
        let (streams, events) = (self.model.streams.len(), self.model.kinds.len());
        (0..streams).for_each(|stream| self.wait(Target::Stream(stream)));
        let looks = (0..events).flat_map(|event| [Step::Status(event), Step::ReadStamps(event)]);
        looks
            .chain((0..PLACES).map(Step::Read))
            .for_each(|step| _ = self.offer(step));
        let mut ranks: Vec<_> = (0..self.steps.len()).collect();
        if self.random.one_in(2) {
            self.shuffle(&mut ranks);
        }
        let Model { streams, kinds, .. } = self.model;
        Part {
            streams,
            events: kinds,
            steps: self.steps,
            ranks,
        }
    }

    /// Lets submissions overtake those of other streams, so that a command may come before what it waits for.
    fn shuffle(&mut self, ranks: &mut [usize]) {
        let (mut lists, mut footprints) = (<[Option<&List>; LISTS]>::default(), Vec::new());
        for step in &self.steps {
            let (stream, slots, around) = match step {
                Step::Append(stream, command) => (*stream, &[][..], Some(command)),
                Step::Execute { queue, slots, .. } => (*queue, &slots[..], None),
                Step::AppendLists {
                    stream,
                    slots,
                    around,
                } => (*stream, &slots[..], Some(around)),
                other => {
                    if let Step::Record { slot, list, .. } | Step::Update { slot, list, .. } = other
                    {
                        lists[*slot] = Some(list);
                    }
                    footprints.push(None);
                    continue;
                }
            };
            // A counter-based event means the command that was last submitted with it.
            let counts = |it: &Command| it.uses_counter(&self.model.kinds);
            let commands = slots
                .iter()
                .flat_map(|&slot| &lists[slot].unwrap().commands);
            let commands: Vec<_> = commands.chain(around).collect();
            let is_fixed =
                self.model.streams[stream].synchronous || commands.iter().any(|it| counts(it));
            let reset = |it: &&Command| match it.op {
                Op::Reset(event) => Some(event),
                _ => None,
            };
            footprints.push((!is_fixed).then(|| Footprint {
                stream,
                slots: slots.to_vec(),
                signals: commands.iter().filter_map(|it| it.signal).collect(),
                resets: commands.iter().filter_map(reset).collect(),
            }));
        }
        for at in (1..self.steps.len()).rev() {
            if let [Some(first), Some(second)] = &footprints[at - 1..=at]
                && first.commutes(second)
                && !self.random.one_in(3)
            {
                self.steps.swap(at - 1, at);
                ranks.swap(at - 1, at);
                footprints.swap(at - 1, at);
            }
        }
    }

    fn offer(&mut self, step: Step) -> bool {
        let is_valid = self.model.attempt(|model| model.step(&step));
        self.steps.extend(is_valid.then_some(step));
        is_valid
    }

    fn event(&mut self) -> usize {
        self.random.below(self.model.kinds.len())
    }

    fn round(&mut self, patience: usize) {
        let (stream, event) = (self.random.below(self.model.streams.len()), self.event());
        let target = self.random.pick(&[
            Target::Event(event),
            Target::Event(event),
            Target::Fence(stream),
            Target::Stream(stream),
        ]);
        let step = match self.random.below(40) {
            0..18 => return self.work(stream),
            18..24 if self.random.one_in(patience) => {
                self.wait(target);
                self.random.pick::<fn(usize) -> Step>(&[
                    Step::ReadStamps,
                    Step::ReadStamps,
                    Step::Reset,
                    Step::RenewEvent,
                ])(event)
            }
            24 if self.random.one_in(patience) => Step::Glance(target),
            25..28 if self.random.one_in(patience) => Step::Status(event),
            28 => Step::Signal(event),
            29 | 30 => Step::Reset(event),
            31..34 => Step::ReadStamps(event),
            34 | 35 => Step::Read(self.random.below(PLACES)),
            36 => Step::RenewEvent(event),
            37 => Step::RenewStream(stream),
            38 if self.random.one_in(3) => Step::RenewKernel(self.random.below(KERNEL_NANOS.len())),
            39 => Step::Idle(self.random.pick(&[1_000, 30_000, 150_000])),
            _ => return,
        };
        self.offer(step);
    }

    fn wait(&mut self, target: Target) {
        let manner = self.random.pick(&[
            Manner::Block,
            Manner::Block,
            Manner::Poll,
            Manner::Elsewhere,
        ]);
        self.offer(Step::Wait {
            target,
            manner,
            gates: self.model.gates(target),
        });
    }

    fn work(&mut self, stream: usize) {
        if self.model.streams[stream].immediate
            && !(self.features.appends_lists && self.random.one_in(4))
        {
            // A long run makes the timing collect, and use its events again, with no wait to prompt it.
            for _ in 0..if self.random.one_in(60) { 90 } else { 2 } {
                let command = self.command();
                self.offer(Step::Append(stream, command));
            }
            return;
        }
        let slot = self.random.below(LISTS);
        self.update(slot);
        if !self.random.one_in(3) && self.execute(stream, slot) {
            return;
        }
        self.record(stream, slot);
        for _ in 0..self.random.pick(&[0, 1, 1, 1, 2, 3]) {
            self.execute(stream, slot);
        }
    }

    fn execute(&mut self, stream: usize, slot: usize) -> bool {
        let mut slots = vec![slot];
        slots.extend(self.random.one_in(4).then(|| self.random.below(LISTS)));
        let step = if self.model.streams[stream].immediate {
            let around = Command {
                op: Op::Barrier,
                ..self.command()
            };
            Step::AppendLists {
                stream,
                slots,
                around,
            }
        } else {
            Step::Execute {
                queue: stream,
                slots,
                fence: self.random.one_in(3),
            }
        };
        self.offer(step)
    }

    /// Changes a launch of a mutable list, if the slot has one.
    fn update(&mut self, slot: usize) {
        let list = self.model.list(slot).cloned();
        let Some(mut list) = list.filter(|it| it.kind == ListKind::Mutable) else {
            return;
        };
        let index = self.random.below(list.commands.len().max(1));
        let (id, event, kinds) = (self.next_id(), self.event(), &self.model.kinds);
        if let Some(command) = list.commands.get_mut(index)
            && matches!(command.op, Op::Kernel(_))
            && command.signal.is_none_or(|it| !kinds[it].is_counter())
            && !kinds[event].is_counter()
        {
            (command.id, command.signal) = (id, command.signal.and(Some(event)));
            self.offer(Step::Update { slot, index, list });
        }
    }

    /// Records a list that could run on this stream now. Whether it can later is decided then.
    fn record(&mut self, stream: usize, slot: usize) {
        let Stream {
            engine, immediate, ..
        } = self.model.streams[stream];
        let kind = match self.random.below(6) {
            0 if self.features.mutable_lists => ListKind::Mutable,
            1..4 if self.features.graphs && immediate => ListKind::Graph,
            _ => ListKind::Regular,
        };
        let in_order = self.random.one_in(2);
        let (mut trial, mut commands) = (self.model.clone(), Vec::new());
        trial.drain(stream);
        for _ in 0..1 + self.random.below(8) {
            let command = self.command();
            if kind == ListKind::Graph && command.uses_counter(&trial.kinds) {
                continue;
            }
            // A query may be recorded before the command that it is about.
            let is_early = matches!(command.op, Op::QueryStamps { event, .. } if trial.kinds[event].has_stamps())
                && command.signal.is_none()
                && !engine.only_copies
                && self.random.one_in(3);
            if is_early || trial.attempt(|model| model.submit(stream, Some(in_order), &command)) {
                commands.push(command);
            }
        }
        let list = List {
            kind,
            engine,
            in_order,
            commands,
        };
        if !self.offer(Step::Record {
            slot,
            reset: true,
            list: list.clone(),
        }) {
            self.offer(Step::Record {
                slot,
                reset: false,
                list,
            });
        }
    }

    fn next_id(&mut self) -> Id {
        self.last_id += THREADS;
        self.last_id
    }

    fn command(&mut self) -> Command {
        let id = self.next_id();
        let (event, [from, to]) = (self.event(), [(); 2].map(|()| self.random.below(BUFFERS)));
        let op = match self.random.below(16) {
            0..5 => Op::Kernel(self.random.below(KERNEL_NANOS.len())),
            5..8 => Op::Copy { from, to },
            8..10 => Op::Fill(to),
            10 => Op::Barrier,
            11 => Op::Events,
            12 | 13 => {
                return Command {
                    id,
                    op: Op::Reset(event),
                    waits: Vec::new(),
                    signal: None,
                };
            }
            _ => Op::QueryStamps {
                event,
                to: BUFFERS + to % (PLACES - BUFFERS),
            },
        };
        let waits = (0..self.random.pick(&[0, 0, 0, 1, 1, 2]))
            .map(|_| self.event())
            .collect();
        let must_signal = matches!(op, Op::Events);
        let signal = (must_signal || self.random.one_in(2)).then(|| self.event());
        Command {
            id,
            op,
            waits,
            signal,
        }
    }
}
