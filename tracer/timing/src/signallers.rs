//! Which commands signal an event of the program's, and whose stamps it ought to have.

use std::cmp::Reverse;
use std::time::Duration;

use level_zero::ze;
use rustc_hash::FxHashMap as Map;

use crate::state::{Command, List, Stamps, State};
use crate::{Event, EventCache};

/// What matters of the pool of the program's event.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    pub(crate) context: ze::ContextHandle,
    pub(crate) pool: ze::EventPoolHandle,
    pub(crate) has_timestamps: bool,
    pub(crate) is_counter_based: bool,
    /// Whether another process may read its timestamps.
    pub(crate) is_exported: bool,
}

/// The stamps of a command that has ended, and whose signal a barrier of ours passes on.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) list: u64,
    pub(crate) queue: Option<usize>,
    pub(crate) device: usize,
    pub(crate) order: u64,
    /// What is submitted from this order on, comes after it.
    pub(crate) seen: u64,
    pub(crate) stamps: Stamps,
}

/// Where a command that signals the event was submitted.
#[derive(Clone, Copy)]
pub(crate) struct Signaller {
    pub(crate) list: u64,
    pub(crate) queue: usize,
    pub(crate) order: u64,
    /// Whether nothing will tell when it has ended: it is in a regular list, and has no event of ours.
    pub(crate) is_blind: bool,
}

impl Signaller {
    /// A spoilt list is reported before it runs. An execution that was refused never is.
    fn may_run(&self, lists: &Map<u64, List>) -> bool {
        lists.get(&self.list).is_some_and(|list| {
            self.is_blind
                || list.spoilt.is_some()
                || list.reported < self.order && (list.shape.is_immediate || list.is_busy())
        })
    }
}

/// Most of this is kept only for an event with timestamps.
pub(crate) struct ProgramEvent {
    pub(crate) traits: Traits,
    /// Whether commands have to signal it themselves.
    pub(crate) is_observed: bool,
    /// Whether a graph or a mutable list may signal it.
    pub(crate) is_given_away: bool,
    /// The list in whose capture of a graph it was last given to a command.
    pub(crate) captured_on: Option<u64>,
    /// Our event on the command that was submitted last with it.
    pub(crate) source: Option<Event>,
    /// Whether `source` tells nothing of its next stamps: there was none, or it was refused, or the host has since
    /// written the event.
    pub(crate) is_spent: bool,
    /// The regular list that was last given it, or was last executed with it.
    pub(crate) recorded_in: Option<u64>,
    /// The list whose command is certain to have signalled it last, and that list's `holds` by then.
    pub(crate) settled: Option<(u64, u64)>,
    /// Whether a regular list resets it, which that may do at any time.
    pub(crate) is_reset_by_list: bool,
    /// The last signaller of each list that may have one in flight.
    pub(crate) unread: Vec<Signaller>,
    /// The signallers up to this order may have overwritten each other's stamps.
    pub(crate) contested_until: u64,
    /// How many appends to immediate lists are under way with it.
    announced: usize,
    /// The order of the last command that signalled it with no barrier of ours.
    pub(crate) last_direct: u64,
    marks: Vec<Mark>,
}

impl ProgramEvent {
    /// `order` is the next to be given. Earlier commands were for another event with this handle.
    pub(crate) fn new(traits: Traits, order: u64) -> Self {
        Self {
            traits,
            is_observed: traits.is_exported,
            is_given_away: false,
            captured_on: None,
            source: None,
            is_spent: true,
            recorded_in: None,
            settled: None,
            is_reset_by_list: false,
            unread: Vec::new(),
            contested_until: order - 1,
            announced: 0,
            last_direct: order - 1,
            marks: Vec::new(),
        }
    }

    pub(crate) fn release_source(&mut self, caches: &mut Map<ze::ContextHandle, EventCache>) {
        if let Some((source, cache)) = self.source.take().zip(caches.get_mut(&self.traits.context))
        {
            cache.release(source);
        }
    }

    /// Keeps only the marks that may yet prove to be the last.
    pub(crate) fn offer(&mut self, mark: Mark) {
        // Our barriers keep the commands of one list, or of one queue, in turn.
        let in_turn =
            |it: &Mark| it.list == mark.list || it.queue.is_some() && it.queue == mark.queue;
        if !self
            .marks
            .iter()
            .any(|it| in_turn(it) && it.order > mark.order)
        {
            self.marks.retain(|it| !in_turn(it) && it.seen > mark.order);
            self.marks.push(mark);
        }
    }

    /// Whether a command of list `id` may meet another. `since` is the order of its execution, or 0.
    fn has_rival(&mut self, id: u64, queue: usize, since: u64, lists: &Map<u64, List>) -> bool {
        self.unread.retain(|it| it.may_run(lists));
        // A queue takes its commands in turn, and we let a list run only once at a time. But where
        // the host reads the event, any command of the same execution or of another list may get there first.
        self.unread
            .iter()
            .any(|it| match lists[&it.list].shape.computes {
                true => it.list != id && (it.queue != queue || it.is_blind),
                false => it.list != id || it.order >= since,
            })
    }

    /// A command of an immediate list may run before its call returns, and so before it has an order.
    pub(crate) fn announce(&mut self, id: u64, lists: &Map<u64, List>) {
        if self.announced > 0 || self.has_rival(id, lists[&id].shape.handle.0.addr(), 0, lists) {
            self.contested_until = u64::MAX;
        }
        self.announced += 1;
    }

    /// That call has ended, and the command is about to get this order.
    pub(crate) fn end_announcement(&mut self, order: u64) {
        self.announced = self.announced.saturating_sub(1);
        if self.announced == 0 {
            self.contested_until = self.contested_until.min(order);
        }
    }

    /// A command that was given it goes to the device.
    pub(crate) fn submitted(
        &mut self,
        command: &Command,
        place: Signaller,
        lists: &Map<u64, List>,
        cache: &mut EventCache,
    ) {
        let Signaller {
            list: id,
            queue,
            order,
            ..
        } = place;
        let ours = command.stand_in();
        if ours.is_none() {
            self.last_direct = order;
        }
        self.is_spent = false;
        if let Some(old) = std::mem::replace(&mut self.source, ours.map(|it| cache.share(it))) {
            cache.release(old);
        }

        if self.has_rival(id, queue, order - command.order, lists) {
            self.contested_until = self.contested_until.max(order);
        }
        if self.announced > 0 {
            self.contested_until = u64::MAX;
        }
        self.unread.retain(|it| it.list != id);
        self.settled = self
            .settled
            .filter(|it| it.0 == id && self.unread.is_empty());
        self.unread.push(place);
    }
}

impl State {
    /// The event is to be reset, by this list or else by the host. The driver refuses that for a counter-based one.
    pub(crate) fn note_reset(
        &mut self,
        handle: ze::EventHandle,
        list: Option<ze::CommandListHandle>,
    ) -> Option<()> {
        let theirs = self.events.get_mut(&handle);
        let theirs = theirs.filter(|it| !self.finished && !it.traits.is_counter_based)?;
        theirs.settled = None;
        if let Some(list) = list {
            let list = self.list_ids.get(&list).map(|id| &self.lists[id]);
            theirs.is_reset_by_list |= list.is_none_or(|it| !it.shape.is_immediate);
        } else if let Some(source) = &theirs.source {
            let cache = self.caches.get_mut(&theirs.traits.context)?;
            theirs.is_spent = cache.wait(source, Duration::ZERO).ok()?;
        }
        Some(())
    }

    /// The host is to signal the event, which then has the stamps of no command that has ended.
    pub(crate) fn note_host_signal(&mut self, handle: ze::EventHandle) -> Option<()> {
        self.note_reset(handle, None)?;
        self.events.get(&handle)?.source.as_ref()?;
        self.collect_signallers(handle);
        self.events.get_mut(&handle)?.marks.clear();
        Some(())
    }

    /// The lists besides `own` on which a command with one of these events is not known to have ended.
    pub(crate) fn rivals<'a>(
        &self,
        own: u64,
        events: impl IntoIterator<Item = &'a ze::EventHandle>,
    ) -> Vec<u64> {
        let unread = events.into_iter().filter_map(|it| self.events.get(it));
        let unread = unread.flat_map(|it| &it.unread);
        let rivals = unread.filter(|it| it.list != own && it.may_run(&self.lists));
        let mut rivals = Vec::from_iter(rivals.map(|it| it.list));
        rivals.sort_unstable();
        rivals.dedup();
        rivals
    }

    /// What is found to have ended is certain to come before what is submitted next.
    pub(crate) fn catch_up(&mut self, lists: Vec<u64>) {
        for id in lists {
            self.collect_list(id, None);
            self.settle(id);
        }
    }

    /// Takes the marks from a regular list that has run unread, and has ended.
    pub(crate) fn keep_marks(&mut self, id: u64) -> Option<()> {
        let list = self.lists.get(&id)?;
        let cache = self.caches.get_mut(&list.shape.context)?;
        for (handle, indices) in &list.signallers {
            let index = *indices.last()?;
            let stamps = list.commands[index]
                .stand_in()
                .and_then(|it| cache.timestamps(it).ok()?);
            if let (Some(theirs), Some(stamps)) = (self.events.get_mut(handle), stamps) {
                theirs.offer(Mark {
                    list: id,
                    queue: None,
                    device: list.shape.device,
                    order: list.last_execution + index as u64,
                    seen: self.order,
                    stamps,
                });
            }
        }
        Some(())
    }

    /// The stamps that the event would have without us, and the index of their device. Its signallers must have been collected.
    ///
    /// `own` are those that it has. If they are a barrier's, then the command that ended just before is the one.
    /// That holds in whatever order queues run, and however often the clock has wrapped.
    pub(crate) fn true_stamps(
        &mut self,
        handle: ze::EventHandle,
        own: Stamps,
    ) -> Option<(Stamps, usize)> {
        let theirs = self.events.get(&handle)?;
        let cache = self.caches.get_mut(&theirs.traits.context)?;
        // Where a saver is still to run, or a list is spoilt, a command that has ended is not collected.
        let is_behind = |list: &&List| {
            let front = list.executions.front();
            list.spoilt.is_some() || front.is_some_and(|it| it.saver.is_some() || !it.is_confirmed)
        };
        let lists = theirs
            .unread
            .iter()
            .filter_map(|it| self.lists.get(&it.list));
        let uncollected = lists.filter(is_behind).flat_map(|list| {
            let signallers = list.signallers.get(&handle).into_iter().flatten();
            signallers.map(move |&index| (list, &list.commands[index]))
        });
        let uncollected = uncollected.filter_map(|(list, command)| {
            let stamps = cache.timestamps(command.stand_in()?).ok()??;
            let front = list.executions.front().filter(|_| list.spoilt.is_none());
            let base = front.map_or(list.last_execution, |it| it.submit.order);
            Some((stamps, list.shape.device, base + command.order))
        });
        let marks = theirs.marks.iter();
        let candidates = marks
            .map(|it| (it.stamps, it.device, it.order))
            .chain(uncollected)
            .filter(|&(.., order)| {
                order > theirs.last_direct && (order > self.last_opaque || !theirs.is_given_away)
            });
        let nearest = candidates.min_by_key(|&(stamps, device, order)| {
            let clock = &self.devices[device].clock;
            let gap = clock.since(stamps.global.kernel_end, own.global.kernel_end);
            // A counter-based event stands for the command that was last submitted with it.
            let gap = (!theirs.traits.is_counter_based).then_some(gap);
            (gap, Reverse(order))
        });
        nearest.map(|(stamps, device, _)| (stamps, device))
    }
}
