//! Prints calls of `invented.yml`, whose pointers nobody has checked, with readable and unreadable memory.

use std::ptr::{null_mut, without_provenance_mut};

use level_zero::{ApiId, Function, LevelZero, Tracer, ze};

unsafe extern "C" fn init(_: ze::InitFlags) -> ze::Result {
    ze::Result::SUCCESS
}

unsafe extern "C" fn driver_get(count: *mut u32, drivers: *mut ze::DriverHandle) -> ze::Result {
    // SAFETY: the runtime passes a count, and null or room for a driver.
    unsafe {
        count.write(1);
        if !drivers.is_null() {
            drivers.write(ze::DriverHandle(without_provenance_mut(8)));
        }
    }
    ze::Result::SUCCESS
}

/// It leaves both pointers to the device.
unsafe extern "C" fn matches(
    _: ze::GizmoHandle,
    _: ze::Self_,
    _: *mut u32,
    _: *mut f64,
) -> ze::Result {
    ze::Result::SUCCESS
}

/// The address between a readable page and a protected page. It is fixed, so that the output is.
fn end_of_readable_memory() -> *mut u8 {
    const END: usize = 0x5000_0000;
    // SAFETY: the mapping replaces no other.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        let wanted = without_provenance_mut(END - page);
        let start = libc::mmap(wanted, 2 * page, libc::PROT_NONE, flags, -1, 0);
        let access = libc::PROT_READ | libc::PROT_WRITE;
        assert_eq!(libc::mprotect(start, page, access), 0);
        start.add(page).cast()
    }
}

fn main() {
    let table = |id| match id {
        ApiId::zeInit => Some(ze::Init::erase(init)),
        ApiId::zeDriverGet => Some(ze::DriverGet::erase(driver_get)),
        ApiId::zeGizmo3DMatch => Some(ze::Gizmo3DMatch::erase(matches)),
        _ => None,
    };
    // SAFETY: each function implements the one asked for.
    let lz = unsafe { LevelZero::from_functions(table) }.unwrap();
    let driver = lz.drivers().unwrap()[0];
    let printer = Tracer::builder().around_every(
        |call| call.to_string(),
        |call, _| match call.append() {
            Some(append) => {
                let groups = append.group_count().map(|it| it.group_count_x);
                let waits: Vec<_> = append.wait_events().map(|it| it.0.addr()).collect();
                println!("groups {groups:?}, waits {waits:?}");
            }
            None => println!("{call}"),
        },
    );
    let _printer = printer.attach(&lz).unwrap();

    let end = end_of_readable_memory();
    let (gizmo, kind) = (ze::GizmoHandle::NULL, ze::Self_::TYPE);
    let (list, kernel, event) = Default::default();
    // SAFETY: the driver follows no pointer, and the writes stay in the readable page.
    unsafe {
        let last = end.cast::<f64>().sub(1);
        last.write(0.5);
        _ = driver.ze_gizmo3_d_match(gizmo, kind, &mut 1, last);
        _ = driver.ze_gizmo3_d_match(gizmo, kind, &mut 2, last);
        _ = driver.ze_gizmo3_d_match(gizmo, kind, end.cast(), last);
        _ = driver.ze_gizmo_create(end.sub(8).cast(), 7, null_mut());

        let words = end.cast::<usize>().sub(2);
        words.cast::<[usize; 2]>().write([3, 4]);
        _ = driver.ze_gizmo_append_launch(list, kernel, words.cast(), event, 2, words.cast());
        _ = driver.ze_gizmo_append_launch(list, kernel, end.cast(), event, 3, words.cast());
    }
}
