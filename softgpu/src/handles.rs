//! Each handle is the address of a *slot* in a static array. So the driver can validate a handle by its address
//! alone, and a loader can read the dispatch tables at its start.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};

use level_zero_api::describe::Type;
use level_zero_api::{ze, zes, zet};

use crate::refusal::{BAD_HANDLE, Result, refuse};

/// The addresses of the four dispatch tables with which each handle starts.
pub(crate) type Header = [usize; 4];

/// The most objects that can be alive at once. Slots cost memory only once they are used.
const CAPACITY: usize = 1 << 20;
/// A released slot is reused only after this many other releases, so that a stale handle is detected.
const QUARANTINE: usize = 1 << 14;

#[repr(C, align(64))]
struct Slot {
    /// `ze_handle_t`. Loaders read it before the driver is asked, so it outlives the object.
    tables: [AtomicUsize; 4],
    /// The index of the handle's type, plus one. Zero while the slot is free.
    kind: AtomicU32,
    /// See [`unlocked_word`].
    word: AtomicU64,
}

static SLOTS: [Slot; CAPACITY] = [const {
    Slot {
        tables: [const { AtomicUsize::new(0) }; 4],
        kind: AtomicU32::new(0),
        word: AtomicU64::new(0),
    }
}; CAPACITY];

/// How many slots were ever used, and the released ones, oldest first.
static FREE: Mutex<(usize, VecDeque<&Slot>)> = Mutex::new((0, VecDeque::new()));

#[inline]
fn slot(address: usize) -> Option<&'static Slot> {
    let offset = address.wrapping_sub(SLOTS.as_ptr().addr());
    SLOTS
        .get(offset / size_of::<Slot>())
        .filter(|_| offset.is_multiple_of(size_of::<Slot>()))
}

/// Whether this driver made the handle, as one of this type, and has not released it.
#[inline]
pub(crate) fn is_live(address: usize, ty: Type) -> bool {
    slot(address).is_some_and(|slot| slot.kind.load(Acquire) == ty.index() as u32 + 1)
}

/// A part of the object's state that is used without the driver's lock. It starts as zero.
pub(crate) fn unlocked_word(handle: impl Handle) -> Result<&'static AtomicU64> {
    let slot = slot(handle.address()).ok_or(BAD_HANDLE)?;
    Ok(&slot.word)
}

/// A type of handle.
pub(crate) trait Handle: Copy {
    const NAME: &str;
    fn address(self) -> usize;
    fn from_address(address: usize) -> Self;
}

macro_rules! handles {
    ($($ty:ty = $name:literal,)*) => {$(
        impl Handle for $ty {
            const NAME: &str = $name;

            fn address(self) -> usize {
                self.0.addr()
            }

            fn from_address(address: usize) -> Self {
                Self(SLOTS.as_ptr().with_addr(address).cast::<c_void>().cast_mut())
            }
        }
    )*};
}

handles! {
    ze::CommandListHandle = "ze_command_list_handle_t",
    ze::CommandQueueHandle = "ze_command_queue_handle_t",
    ze::ContextHandle = "ze_context_handle_t",
    ze::DeviceHandle = "ze_device_handle_t",
    ze::DriverHandle = "ze_driver_handle_t",
    ze::EventHandle = "ze_event_handle_t",
    ze::EventPoolHandle = "ze_event_pool_handle_t",
    ze::ExecutableGraphHandle = "ze_executable_graph_handle_t",
    ze::FenceHandle = "ze_fence_handle_t",
    ze::GraphHandle = "ze_graph_handle_t",
    ze::KernelHandle = "ze_kernel_handle_t",
    ze::ModuleBuildLogHandle = "ze_module_build_log_handle_t",
    ze::ModuleHandle = "ze_module_handle_t",
    ze::PhysicalMemHandle = "ze_physical_mem_handle_t",
    zes::EngineHandle = "zes_engine_handle_t",
    zes::FreqHandle = "zes_freq_handle_t",
    zes::MemHandle = "zes_mem_handle_t",
    zes::PwrHandle = "zes_pwr_handle_t",
    zes::TempHandle = "zes_temp_handle_t",
    zet::MetricGroupHandle = "zet_metric_group_handle_t",
    zet::MetricHandle = "zet_metric_handle_t",
    zet::MetricQueryHandle = "zet_metric_query_handle_t",
    zet::MetricQueryPoolHandle = "zet_metric_query_pool_handle_t",
    zet::MetricStreamerHandle = "zet_metric_streamer_handle_t",
    zet::TracerExpHandle = "zet_tracer_exp_handle_t",
}

/// The objects behind one type of handle.
pub(crate) struct HandleTable<H, T> {
    objects: BTreeMap<H, T>,
    kind: u32,
    tables: Header,
}

impl<H: Handle + Ord, T> HandleTable<H, T> {
    /// Each handle will start with `tables`.
    pub(crate) fn new(tables: Header) -> Self {
        let ty = Type::from_name(H::NAME).expect("the spec has this handle");
        Self {
            objects: BTreeMap::new(),
            kind: ty.index() as u32 + 1,
            tables,
        }
    }

    pub(crate) fn insert(&mut self, object: T) -> Result<H> {
        let (used, released) = &mut *FREE.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = match SLOTS.get(*used).filter(|_| released.len() < QUARANTINE) {
            Some(fresh) => {
                *used += 1;
                fresh
            }
            None => released.pop_front().ok_or(refuse(
                ze::Result::ERROR_OUT_OF_HOST_MEMORY,
                "about a million objects are alive",
            ))?,
        };
        for (place, table) in slot.tables.iter().zip(self.tables) {
            place.store(table, Relaxed);
        }
        slot.word.store(0, Relaxed);
        slot.kind.store(self.kind, Release);
        let handle = H::from_address(std::ptr::from_ref(slot).addr());
        self.objects.insert(handle, object);
        Ok(handle)
    }

    pub(crate) fn remove(&mut self, handle: H) -> Result<T> {
        let object = self.objects.remove(&handle).ok_or(BAD_HANDLE)?;
        if let Some(slot) = slot(handle.address()) {
            slot.kind.store(0, Release);
            FREE.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .1
                .push_back(slot);
        }
        Ok(object)
    }

    pub(crate) fn get(&self, handle: H) -> Result<&T> {
        self.objects.get(&handle).ok_or(BAD_HANDLE)
    }

    pub(crate) fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        self.objects.get_mut(&handle).ok_or(BAD_HANDLE)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (H, &T)> + Clone {
        self.objects
            .iter()
            .map(|(handle, object)| (*handle, object))
    }

    /// The type's name and the address of each handle.
    pub(crate) fn live(&self) -> impl Iterator<Item = (&'static str, usize)> {
        self.objects
            .keys()
            .map(|handle| (H::NAME, handle.address()))
    }
}
