//! The *ledger* maps a record's append id to the query of its kernel.
//!
//! A query on an immediate command list has one record. A query in a regular command list has a record for each
//! execution. It stays until that list and its clones are reset or destroyed, and all its records have come.

use std::sync::Arc;

use level_zero::ze;
use level_zero_timing::LaunchSite;
use rustc_hash::FxHashMap;

use crate::error::NoValues;
use crate::pool::Query;

/// How many lists that have gone leave their memory to later ones.
const MAX_SPARE: usize = 256;

/// A launch's query, or why it has none.
pub(crate) type Outcome = Result<Arc<Query>, NoValues>;

#[derive(Default)]
pub(crate) struct Ledger {
    launches: FxHashMap<u64, Launch>,
    /// The regular command lists with launches, by the loader's handle.
    lists: FxHashMap<ze::CommandListHandle, List>,
    /// The loader's handle for a driver's own, which a function that was fetched by name gets.
    loader_handles: FxHashMap<ze::CommandListHandle, ze::CommandListHandle>,
    /// Empty vectors for ids, whose memory the next list or submission takes.
    spare: Vec<Vec<u64>>,
}

struct Launch {
    query: Outcome,
    context: ze::ContextHandle,
    /// How many regular command lists have it.
    lists: u32,
    /// Whether the driver has refused the launch, so that its query is there with no kernel and no record.
    is_refused: bool,
    /// How many records are still to come.
    records: u64,
    /// When it was submitted before last, and last. On an immediate command list, it has neither.
    submissions: Option<[u64; 2]>,
    /// Its executions in calls that have not returned, and that the driver may yet refuse.
    submitting: u32,
}

/// A call that submits regular command lists, from its prologue to its epilogue.
pub(crate) struct Submission {
    launches: Vec<u64>,
    /// It is later than the time that the records of this call will have.
    now_ns: u64,
    /// Whether the executions get no records.
    is_paused: bool,
}

#[derive(Clone)]
pub(crate) struct List {
    context: ze::ContextHandle,
    own_handle: ze::CommandListHandle,
    launches: Vec<u64>,
}

/// What a record has to do with its query.
pub(crate) enum Claim {
    /// It is the only one, and the ledger has forgotten the launch.
    Only(Outcome),
    /// It must call [`Ledger::settle`] once it has read the query.
    Shared(Outcome),
}

impl Ledger {
    /// `own_handle` gives the driver's own handle of the list.
    pub(crate) fn add(
        &mut self,
        append_id: u64,
        site: LaunchSite,
        query: Outcome,
        is_refused: bool,
        own_handle: impl FnOnce() -> ze::CommandListHandle,
    ) {
        let (context, is_regular) = (site.context, !site.is_immediate);
        let launch = Launch {
            query,
            context,
            lists: is_regular.into(),
            is_refused,
            records: 0,
            submissions: is_regular.then_some([0; 2]),
            submitting: 0,
        };
        self.launches.insert(append_id, launch);
        if is_regular {
            let list = self.lists.entry(site.list).or_insert_with(|| {
                let own_handle = own_handle();
                self.loader_handles.insert(own_handle, site.list);
                List {
                    context,
                    own_handle,
                    launches: self.spare.pop().unwrap_or_default(),
                }
            });
            list.launches.push(append_id);
        }
    }

    pub(crate) fn claim(&mut self, append_id: u64) -> Option<Claim> {
        let launch = self.launches.get(&append_id)?;
        Some(match launch.submissions {
            Some(_) => Claim::Shared(launch.query.clone()),
            None => Claim::Only(self.launches.remove(&append_id)?.query),
        })
    }

    /// Whether the execution that was submitted at this time is still the launch's last.
    pub(crate) fn is_latest(&self, append_id: u64, submit_ns: u64) -> bool {
        let launch = self.launches.get(&append_id);
        match launch.map(|it| (it.submitting, it.submissions)) {
            Some((0, Some([earlier, _])) | (1, Some([_, earlier]))) => earlier < submit_ns,
            _ => false,
        }
    }

    /// Notes that a record has come, or never will. Gives the query, if the device has finished with it for good.
    pub(crate) fn settle(&mut self, append_id: u64) -> Option<Arc<Query>> {
        let launch = self.launches.get_mut(&append_id)?;
        launch.records = launch.records.saturating_sub(1);
        self.remove_if_unused(append_id)
    }

    fn remove_if_unused(&mut self, append_id: u64) -> Option<Arc<Query>> {
        let launch = self.launches.get(&append_id)?;
        if launch.lists > 0 || launch.records > 0 {
            return None;
        }
        self.launches.remove(&append_id)?.query.ok()
    }

    /// The handle by which it knows a command list among the arguments of a call.
    pub(crate) fn key(
        &self,
        list: ze::CommandListHandle,
        is_drivers_own: bool,
    ) -> ze::CommandListHandle {
        let known = self.loader_handles.get(&list).filter(|_| is_drivers_own);
        known.copied().unwrap_or(list)
    }

    pub(crate) fn begin_submission(&mut self, now_ns: u64, is_paused: bool) -> Submission {
        Submission {
            launches: self.spare.pop().unwrap_or_default(),
            now_ns,
            is_paused,
        }
    }

    /// Adds a list to a call that is about to be made.
    pub(crate) fn submit(&mut self, submission: &mut Submission, list: ze::CommandListHandle) {
        for id in self.lists.get(&list).iter().flat_map(|it| &it.launches) {
            if let Some(launch) = self.launches.get_mut(id).filter(|it| !it.is_refused) {
                launch.submitting += 1;
                launch.records += u64::from(!submission.is_paused);
                submission.launches.push(*id);
            }
        }
    }

    /// Ends the call. If the driver has refused it, gives the queries that the device has finished with for good.
    pub(crate) fn end_submission(
        &mut self,
        mut submission: Submission,
        was_taken: bool,
    ) -> Vec<Arc<Query>> {
        let (now_ns, mut unused) = (submission.now_ns, Vec::new());
        for id in submission.launches.drain(..) {
            let Some(launch) = self.launches.get_mut(&id) else {
                continue;
            };
            launch.submitting -= 1;
            if was_taken {
                // Another thread's later call may have returned first.
                launch.submissions = launch.submissions.map(|[_, last]| [last, last.max(now_ns)]);
            } else if !submission.is_paused {
                unused.extend(self.settle(id));
            }
        }
        self.spare.push(submission.launches);
        unused
    }

    /// Takes a list out before its reset or destruction, after which another thread may get its handle.
    pub(crate) fn take_list(&mut self, handle: ze::CommandListHandle) -> Option<List> {
        let list = self.lists.remove(&handle)?;
        self.loader_handles.remove(&list.own_handle);
        Some(list)
    }

    pub(crate) fn put_list(&mut self, handle: ze::CommandListHandle, list: List) {
        self.loader_handles.insert(list.own_handle, handle);
        self.lists.insert(handle, list);
    }

    /// Empties a list that has gone, up to the next query that nothing has any more, and gives that query.
    pub(crate) fn release_next(&mut self, list: &mut List) -> Option<Arc<Query>> {
        while let Some(id) = list.launches.pop() {
            if let Some(launch) = self.launches.get_mut(&id) {
                launch.lists -= 1;
            }
            if let Some(query) = self.remove_if_unused(id) {
                return Some(query);
            }
        }
        if self.spare.len() < MAX_SPARE {
            self.spare.push(std::mem::take(&mut list.launches));
        }
        None
    }

    /// A clone has the same queries.
    pub(crate) fn clone_list(
        &mut self,
        original: ze::CommandListHandle,
        [clone, own_handle]: [ze::CommandListHandle; 2],
    ) {
        let Some(list) = self.lists.get(&original).cloned() else {
            return;
        };
        for id in &list.launches {
            self.launches.entry(*id).and_modify(|it| it.lists += 1);
        }
        self.put_list(clone, List { own_handle, ..list });
    }

    pub(crate) fn end_context(&mut self, context: ze::ContextHandle) {
        self.launches.retain(|_, it| it.context != context);
        self.lists.retain(|_, it| it.context != context);
        (self.loader_handles).retain(|_, it| self.lists.contains_key(it));
    }
}
