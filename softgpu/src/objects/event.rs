//! Events and their pools.

use std::collections::VecDeque;
use std::sync::Arc;

use level_zero_api::ze;

use crate::engine::{Clock, Engine, Signal};
use crate::os::{Content, IpcHandle, SharedFile};
use crate::refusal::{Result, bad_size, ensure, invalid, refuse, unsupported};

const UNFIT: ze::Result = ze::Result::ERROR_INVALID_SYNCHRONIZATION_OBJECT;
/// IPC pools hold a state for each index from the start, so their size has a limit.
const MAX_SHARED_EVENTS: u32 = 1 << 20;

/// A counter-based event keeps the files of this many of its states, each with a descriptor.
const KEPT_STATES: usize = 16;

pub(crate) struct Pool {
    context: ze::ContextHandle,
    flags: ze::EventPoolFlags,
    count: u32,
    /// Empty unless its events are counter-based.
    counter: ze::EventCounterBasedFlags,
    /// The state behind each index of an IPC pool.
    signals: Option<Arc<[Arc<Signal>]>>,
    /// The file that holds those, once other processes can open the pool.
    file: Option<Arc<SharedFile>>,
    is_imported: bool,
}

impl Pool {
    pub(crate) fn new(
        context: ze::ContextHandle,
        desc: ze::EventPoolDesc,
        counter: ze::EventCounterBasedFlags,
    ) -> Result<Self> {
        let ze::EventPoolDesc { flags, count, .. } = desc;
        ensure(count > 0, bad_size("the pool has no events"))?;
        let mut signals = None;
        if flags.contains(ze::EventPoolFlags::IPC) {
            let reason = "an IPC pool can have 1,048,576 events";
            let too_many = refuse(ze::Result::ERROR_OUT_OF_HOST_MEMORY, reason);
            ensure(count <= MAX_SHARED_EVENTS, too_many)?;
            let refusal = unsupported("a counter-based pool cannot be for IPC");
            ensure(counter.is_empty(), refusal)?;
            signals = Some((0..count).map(|_| Signal::new(false)).collect());
        }
        Ok(Self {
            context,
            flags,
            count,
            counter,
            signals,
            file: None,
            is_imported: false,
        })
    }

    pub(crate) fn context(&self) -> ze::ContextHandle {
        self.context
    }

    pub(crate) fn flags(&self) -> ze::EventPoolFlags {
        self.flags
    }

    pub(crate) fn is_imported(&self) -> bool {
        self.is_imported
    }

    pub(crate) fn export(&mut self, engine: &mut Engine) -> Result<IpcHandle> {
        let signals = self
            .signals
            .as_ref()
            .ok_or(unsupported("the pool is not for IPC"))?;
        let file = match self.file.take() {
            Some(file) => file,
            None => Arc::new(engine.share(signals, Content::EventPool, self.flags.0)?),
        };
        Ok(self.file.insert(file).handle())
    }

    pub(crate) fn import(
        file: Arc<SharedFile>,
        context: ze::ContextHandle,
        clock: &Clock,
    ) -> Result<Self> {
        let signals = Signal::import(&file, clock)?;
        Ok(Self {
            context,
            flags: ze::EventPoolFlags(file.label().flags),
            count: signals.len() as u32,
            counter: Default::default(),
            signals: Some(signals.into()),
            file: Some(file),
            is_imported: true,
        })
    }

    /// Another pool with the same events, if this pool is the one in `file`.
    pub(crate) fn reopen(&self, file: &SharedFile, context: ze::ContextHandle) -> Option<Self> {
        let own = self.file.as_ref().filter(|it| it.is_same(file))?;
        Some(Self {
            context,
            signals: self.signals.clone(),
            file: Some(Arc::clone(own)),
            is_imported: true,
            ..*self
        })
    }

    /// `handle` is the pool's own.
    pub(crate) fn create_event(
        &self,
        handle: ze::EventPoolHandle,
        desc: ze::EventDesc,
        clears_timestamps: bool,
    ) -> Result<Event> {
        let beyond = invalid("the index is beyond the pool");
        ensure(desc.index < self.count, beyond)?;
        let signal = match &self.signals {
            Some(signals) => Arc::clone(&signals[desc.index as usize]),
            None => Signal::new(!self.counter.is_empty()),
        };
        // Whoever has opened the pool must find what its owner has signalled.
        if self.signals.is_some() && !self.is_imported {
            signal.reset_by_host(clears_timestamps);
        }
        Ok(Event {
            pool: handle,
            flags: self.flags,
            counter: self.counter,
            scopes: [desc.signal, desc.wait],
            signal,
            previous: None,
            ipc: Ipc::Private,
        })
    }
}

pub(crate) struct Event {
    pool: ze::EventPoolHandle,
    flags: ze::EventPoolFlags,
    counter: ze::EventCounterBasedFlags,
    scopes: [ze::EventScopeFlags; 2],
    /// A counter-based event gets a new signal for each command, and earlier waits keep the old signal.
    signal: Arc<Signal>,
    /// The previous signal, kept while `signal` belongs to a command that is appended but not yet submitted.
    previous: Option<Arc<Signal>>,
    ipc: Ipc,
}

/// The IPC handle of a counter-based event stands for the state that the event had when the handle was taken.
enum Ipc {
    Private,
    /// The files of the latest such states, the newest last.
    Exported(VecDeque<SharedFile>),
    Imported,
}

impl Event {
    /// A counter-based event with no pool.
    pub(crate) fn counter_based(
        mut counter: ze::EventCounterBasedFlags,
        scopes: [ze::EventScopeFlags; 2],
    ) -> Result<Self> {
        use ze::{EventCounterBasedFlags as Flags, EventPoolFlags as PoolFlags};
        let stamps = Flags::DEVICE_TIMESTAMP | Flags::HOST_TIMESTAMP;
        ensure(
            !(counter.contains(stamps)
                || counter.contains(Flags::IPC) && counter.intersects(stamps)),
            invalid("IPC and the two kinds of timestamps exclude each other"),
        )?;
        let equivalents = [
            (Flags::HOST_VISIBLE, PoolFlags::HOST_VISIBLE),
            (Flags::DEVICE_TIMESTAMP, PoolFlags::KERNEL_TIMESTAMP),
            (Flags::HOST_TIMESTAMP, PoolFlags::KERNEL_MAPPED_TIMESTAMP),
        ];
        let set = equivalents.iter().filter(|it| counter.contains(it.0));
        let flags = set.fold(PoolFlags::empty(), |all, it| all | it.1);
        if !counter.intersects(Flags::IMMEDIATE | Flags::NON_IMMEDIATE) {
            counter |= Flags::IMMEDIATE;
        }
        Ok(Self {
            pool: ze::EventPoolHandle::NULL,
            flags,
            counter,
            scopes,
            signal: Signal::new(true),
            previous: None,
            ipc: Ipc::Private,
        })
    }

    pub(crate) fn export(&mut self, engine: &mut Engine) -> Result<IpcHandle> {
        let is_for_ipc = self.counter.contains(ze::EventCounterBasedFlags::IPC);
        if is_for_ipc && matches!(self.ipc, Ipc::Private) {
            self.ipc = Ipc::Exported(VecDeque::new());
        }
        let Ipc::Exported(files) = &mut self.ipc else {
            return Err(invalid(
                "only the owner of a counter-based event for IPC gets its handle",
            ));
        };
        if !self.signal.is_shared() {
            let signals = std::slice::from_ref(&self.signal);
            files.push_back(engine.share(signals, Content::Event, self.counter.0)?);
            files.drain(..files.len().saturating_sub(KEPT_STATES));
        }
        Ok(files.back().expect("a shared signal has its file").handle())
    }

    pub(crate) fn import(file: &SharedFile, clock: &Clock) -> Result<Self> {
        let flags = ze::EventCounterBasedFlags(file.label().flags);
        let signal = Signal::import(file, clock)?.pop();
        Ok(Self {
            signal: signal.ok_or(invalid("the IPC handle has no event"))?,
            ipc: Ipc::Imported,
            ..Self::counter_based(flags, Default::default())?
        })
    }

    pub(crate) fn is_imported(&self) -> bool {
        matches!(self.ipc, Ipc::Imported)
    }

    pub(crate) fn pool(&self) -> ze::EventPoolHandle {
        self.pool
    }

    pub(crate) fn flags(&self) -> ze::EventPoolFlags {
        self.flags
    }

    pub(crate) fn counter_flags(&self) -> ze::EventCounterBasedFlags {
        self.counter
    }

    /// The signal scope and the wait scope.
    pub(crate) fn scopes(&self) -> [ze::EventScopeFlags; 2] {
        self.scopes
    }

    pub(crate) fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    /// For a counter-based event, its signal from before a command that is appended but not yet submitted.
    pub(crate) fn previous(&self) -> Option<&Arc<Signal>> {
        self.previous.as_ref()
    }

    /// Its state, unless it is counter-based, which nothing but its commands may set or reset.
    pub(crate) fn resettable(&self) -> Result<&Arc<Signal>> {
        let refusal =
            unsupported("only its commands set a counter-based event, and nothing resets it");
        ensure(self.counter.is_empty(), refusal).map(|()| &self.signal)
    }

    /// Whether the event is internal to a graph that signals it, and so invisible outside that graph.
    pub(crate) fn stays_in_graph(&self) -> bool {
        !self.counter.is_empty()
            && !self
                .counter
                .contains(ze::EventCounterBasedFlags::GRAPH_EXTERNAL)
    }

    /// Fails unless a command list of this kind may signal it.
    pub(crate) fn check_list(&self, in_order: bool) -> Result {
        ensure(
            !self.is_imported(),
            invalid("an opened counter-based event can only be waited for"),
        )?;
        let refusal = invalid("a counter-based event needs an in-order command list");
        ensure(in_order || self.counter.is_empty(), refusal)
    }

    /// Call this when a command that signals the event is submitted. Returns the signal that the command must
    /// set.
    pub(crate) fn submit(&mut self) -> Arc<Signal> {
        self.arm();
        self.previous = None;
        Arc::clone(&self.signal)
    }

    /// Call this when a command that signals the event is appended.
    pub(crate) fn arm(&mut self) {
        if !self.counter.is_empty() && self.previous.is_none() {
            self.previous = Some(std::mem::replace(&mut self.signal, Signal::new(false)));
        }
    }

    pub(crate) fn check_timestamps(&self) -> Result {
        use ze::EventPoolFlags as Flags;
        let stamps = Flags::KERNEL_TIMESTAMP | Flags::KERNEL_MAPPED_TIMESTAMP;
        let refusal = refuse(UNFIT, "the event was made without timestamps");
        ensure(self.flags.intersects(stamps), refusal)
    }

    pub(crate) fn check_host_visible(&self) -> Result {
        let refusal = refuse(UNFIT, "the event is not HOST_VISIBLE");
        let is_visible = self.flags.contains(ze::EventPoolFlags::HOST_VISIBLE);
        ensure(is_visible, refusal)
    }
}
