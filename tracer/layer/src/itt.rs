//! A collector for ITT, the API with which PyTorch, oneDNN and oneCCL mark ranges.
//!
//! A library that links ITT has a *slot* for each function, and opens the file that
//! `INTEL_LIBITTNOTIFY64` names to have them filled. A slot that we do not fill does nothing.

use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use level_zero::os::catch_panic;

use crate::lock::try_briefly;
use crate::ranges::{Key, Moment, Ranges};
use crate::{output, pause};

/// The first build of ITT whose slots are described as [`Slot`] says.
const OLDEST_BUILD: u64 = 20_111_111;

/// The start of `__itt_global`.
#[repr(C)]
struct Global {
    magic: [u8; 8],
    version: [u64; 3],
    counters: [c_long; 3],
    mutex: libc::pthread_mutex_t,
    library: [*mut c_void; 3],
    slots: *const Slot,
}

/// `__itt_api_info`. A null name ends the array.
#[repr(C)]
struct Slot {
    name: *const c_char,
    function: *mut *const (),
    initial: *const (),
    absent: *const (),
    group: u32,
}

/// `__itt_domain`. The program may clear its flags, to switch it off.
#[repr(C)]
struct Domain {
    flags: c_int,
    name: *const c_char,
    reserved: [usize; 4],
}

/// `__itt_string_handle`.
#[repr(C)]
struct Text {
    text: *const c_char,
    reserved: [usize; 4],
}

/// `__itt_id`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Id([u64; 3]);

/// What has been made for one name. It is never freed, and the program may make it again in every iteration.
struct Named {
    name: &'static CStr,
    domain: UnsafeCell<Domain>,
    text: UnsafeCell<Text>,
}

// SAFETY: we only give out the addresses of the cells, and read the pointers in them, which never change.
unsafe impl Sync for Named {}

static NAMES: Mutex<BTreeMap<&CStr, &Named>> = Mutex::new(BTreeMap::new());
/// The name of each event, by its number.
static EVENTS: Mutex<(Vec<&CStr>, BTreeMap<&CStr, c_int>)> =
    Mutex::new((Vec::new(), BTreeMap::new()));

/// Fills the slots that are in one of `groups`, and has all others do nothing.
///
/// # Safety
///
/// `global` must be a library's `__itt_global`.
pub(crate) unsafe fn fill_slots(global: *mut c_void, groups: u32) {
    let global = global.cast::<Global>();
    // SAFETY: the caller's promise. The library holds its lock, and each function below has its slot's type.
    unsafe {
        if (*global).version[2] < OLDEST_BUILD {
            return;
        }
        let mut next = (*global).slots;
        while let Some(slot) = next.as_ref().filter(|it| !it.name.is_null()) {
            let ours = function(CStr::from_ptr(slot.name)).filter(|_| slot.group & groups != 0);
            *slot.function = ours.unwrap_or(slot.absent);
            next = next.add(1);
        }
    }
}

fn function(name: &CStr) -> Option<*const ()> {
    Some(match name.to_bytes().strip_prefix(b"__itt_")? {
        b"domain_create" => domain_create as _,
        b"string_handle_create" => string_handle_create as _,
        b"task_begin" => task_begin as _,
        b"task_begin_fn" => task_begin_fn as _,
        b"task_end" => task_end as _,
        b"task_begin_overlapped" => task_begin_overlapped as _,
        b"task_end_overlapped" => task_end_overlapped as _,
        b"marker" => marker as _,
        b"event_create" => event_create as _,
        b"event_start" => event_start as _,
        b"event_end" => event_end as _,
        b"thread_set_name" => thread_set_name as _,
        b"pause" => pause_collection as _,
        b"resume" => resume_collection as _,
        b"detach" => detach as _,
        _ => return None,
    })
}

fn named(name: &CStr) -> &'static Named {
    let mut names = try_briefly(&NAMES);
    if let Some(known) = names.as_ref().and_then(|it| it.get(name)) {
        return known;
    }
    let name: &CStr = Box::leak(name.into());
    let named: &Named = Box::leak(Box::new(Named {
        name,
        domain: UnsafeCell::new(Domain {
            flags: 1,
            name: name.as_ptr(),
            reserved: [0; 4],
        }),
        text: UnsafeCell::new(Text {
            text: name.as_ptr(),
            reserved: [0; 4],
        }),
    }));
    if let Some(names) = &mut names {
        names.insert(name, named);
    }
    named
}

/// # Safety
///
/// `text` must be null, or a string that outlives the result.
unsafe fn string<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
///
/// Each must be null, or have been made by ITT or by us.
unsafe fn names<'a>(domain: *const Domain, name: *const Text) -> [Cow<'a, str>; 2] {
    // SAFETY: the caller's promise. Neither is ever freed while it is in use.
    unsafe {
        let domain = if domain.is_null() {
            null()
        } else {
            (*domain).name
        };
        let name = if name.is_null() { null() } else { (*name).text };
        [domain, name].map(|it| string(it).unwrap_or_default().to_string_lossy())
    }
}

/// Runs `change` on this thread's ranges, and lets no panic out.
fn with_ranges(change: impl FnOnce(&mut Ranges, &mut Moment<'_>)) {
    catch_panic(|| output::with(|output| output.with_ranges(pause::is_paused(), change)));
}

fn begin(key: Key, [domain, name]: [Cow<'_, str>; 2]) {
    with_ranges(|ranges, at| {
        let name = ranges.name(&domain, &name);
        ranges.begin(at, key, name);
    });
}

// Each function below has the contract of ITT's function with its name.

unsafe extern "C" fn domain_create(name: *const c_char) -> *mut Domain {
    // SAFETY: ITT's contract.
    catch_panic(|| Some(named(unsafe { string(name) }?).domain.get()))
        .flatten()
        .unwrap_or(null_mut())
}

unsafe extern "C" fn string_handle_create(name: *const c_char) -> *mut Text {
    // SAFETY: ITT's contract.
    catch_panic(|| Some(named(unsafe { string(name) }?).text.get()))
        .flatten()
        .unwrap_or(null_mut())
}

unsafe extern "C" fn task_begin(domain: *const Domain, _: Id, _: Id, name: *const Text) {
    // SAFETY: ITT's contract.
    begin(Key::Nested, unsafe { names(domain, name) });
}

/// It has only its domain for a name, but `task_end` ends it too.
unsafe extern "C" fn task_begin_fn(domain: *const Domain, _: Id, _: Id, _: *const c_void) {
    // SAFETY: ITT's contract.
    begin(Key::Nested, unsafe { names(domain, null()) });
}

extern "C" fn task_end(_: *const Domain) {
    with_ranges(|ranges, at| ranges.end(at, Key::Nested));
}

unsafe extern "C" fn task_begin_overlapped(
    domain: *const Domain,
    id: Id,
    _: Id,
    name: *const Text,
) {
    // SAFETY: ITT's contract.
    begin(Key::Task(id.0), unsafe { names(domain, name) });
}

extern "C" fn task_end_overlapped(_: *const Domain, id: Id) {
    with_ranges(|ranges, at| ranges.end(at, Key::Task(id.0)));
}

unsafe extern "C" fn marker(domain: *const Domain, _: Id, name: *const Text, _scope: c_int) {
    // SAFETY: ITT's contract.
    let [domain, name] = unsafe { names(domain, name) };
    with_ranges(|ranges, at| {
        let name = ranges.name(&domain, &name);
        ranges.mark(at, name);
    });
}

/// The first event has the number 1, since 0 is what a program gets with no collector.
unsafe extern "C" fn event_create(name: *const c_char, length: c_int) -> c_int {
    let create = || {
        let length = usize::try_from(length).ok().filter(|_| !name.is_null())?;
        // SAFETY: ITT's contract: the name has that many bytes, unless a NUL ends it earlier.
        let name =
            unsafe { std::slice::from_raw_parts(name.cast::<u8>(), libc::strnlen(name, length)) };
        let name = named(&CString::new(name).ok()?).name;
        let (names, numbers) = &mut *try_briefly(&EVENTS)?;
        Some(*numbers.entry(name).or_insert_with(|| {
            names.push(name);
            names.len() as c_int
        }))
    };
    catch_panic(create).flatten().unwrap_or(0)
}

extern "C" fn event_start(event: c_int) -> c_int {
    let index = (event as usize).wrapping_sub(1);
    if let Some(name) = try_briefly(&EVENTS).and_then(|it| it.0.get(index).copied()) {
        begin(Key::Event(event), ["".into(), name.to_string_lossy()]);
    }
    0
}

extern "C" fn event_end(event: c_int) -> c_int {
    with_ranges(|ranges, at| ranges.end(at, Key::Event(event)));
    0
}

unsafe extern "C" fn thread_set_name(name: *const c_char) {
    // SAFETY: ITT's contract.
    catch_panic(|| unsafe { string(name) }.inspect(|it| output::name_thread(named(it).name)));
}

extern "C" fn pause_collection() {
    catch_panic(|| pause::set_by_program(true));
}

extern "C" fn resume_collection() {
    catch_panic(|| pause::set_by_program(false));
    with_ranges(Ranges::catch_up);
}

extern "C" fn detach() {
    catch_panic(pause::detach);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn structs_have_the_layout_of_itt() {
    assert_eq!(std::mem::offset_of!(Global, slots), 120);
    assert_eq!(
        [size_of::<Slot>(), size_of::<Domain>(), size_of::<Text>()],
        [40, 48, 40]
    );
}
