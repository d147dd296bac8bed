//! Calls as text. Most are failed or answered by a hook, so that any argument can be tried.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

use level_zero::decode::{Limits, Token};
use level_zero::{Driver, Tracer, TracerBuilder, ze};

/// An address that is not mapped. What a driver never reads may be anything.
fn wild<T>() -> *mut T {
    std::ptr::without_provenance_mut(0x7000)
}

fn refusing() -> TracerBuilder {
    Tracer::builder().fail_every(|_| Some(ze::Result::ERROR_UNKNOWN))
}

/// The last call of `body` as it prints before and after, with `@` for each mapped address.
fn printed<T>(builder: TracerBuilder, body: impl FnOnce(Driver) -> T) -> [String; 2] {
    let (lz, lines) = (
        crate::in_process(),
        Arc::new(Mutex::new(Default::default())),
    );
    let own = lines.clone();
    let printer = Tracer::builder().around_every(
        |call| call.to_string(),
        move |call, before| *own.lock().unwrap() = [before, call.to_string()],
    );
    let printer = printer.attach(&lz).unwrap();
    let _other = builder
        .before_every(|call| _ = call.to_string())
        .attach(&lz)
        .unwrap();
    body(lz.drivers().unwrap()[0]);
    assert_eq!(printer.panics(), 0);
    let hide = |line: String| {
        let mut parts = line.split("0x");
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |line, part| {
            match part.trim_start_matches(|it: char| it.is_ascii_hexdigit()) {
                rest if part.len() - rest.len() > 8 => line + "@" + rest,
                _ => line + "0x" + part,
            }
        })
    };
    lines.lock().unwrap().clone().map(hide)
}

fn host_allocation(flags: u32, next: *const c_void) -> String {
    let desc = ze::HostMemAllocDesc {
        flags: ze::HostMemAllocFlags(flags),
        p_next: next,
        ..Default::default()
    };
    // SAFETY: the call never reaches the driver.
    let [_, line] = printed(refusing(), |it| unsafe {
        it.ze_mem_alloc_host(ze::ContextHandle::NULL, &desc, 64, 8, &mut null_mut())
    });
    line
}

fn kernel_named(name: *const std::ffi::c_char) -> String {
    let desc = ze::KernelDesc {
        p_kernel_name: name,
        ..Default::default()
    };
    // SAFETY: the call never reaches the driver.
    let [line, _] = printed(refusing(), |it| unsafe {
        it.ze_kernel_create(ze::ModuleHandle::NULL, &desc, null_mut())
    });
    let (_, name) = line.split_once("pKernelName: ").unwrap();
    name.strip_suffix("}, phKernel: null)").unwrap().to_owned()
}

#[test]
fn structs_chains_and_flags_print_by_name() {
    let relaxed = ze::RelaxedAllocationLimitsExpDesc {
        flags: ze::RelaxedAllocationLimitsExpFlags::MAX_SIZE,
        ..Default::default()
    };
    assert_eq!(
        host_allocation(0x4000_0005, (&raw const relaxed).cast()),
        "zeMemAllocHost(hContext: null, host_desc: {stype: HOST_MEM_ALLOC_DESC, pNext: {stype: \
         RELAXED_ALLOCATION_LIMITS_EXP_DESC, pNext: null, flags: MAX_SIZE}, flags: BIAS_CACHED | \
         BIAS_WRITE_COMBINED | 0x40000000}, size: 64, alignment: 8, pptr: @) = ERROR_UNKNOWN"
    );
}

#[test]
fn unknown_enumerator_prints_as_a_number() {
    for (advice, text) in [
        (ze::MemoryAdvice::BIAS_CACHED, "BIAS_CACHED"),
        (ze::MemoryAdvice(0x777), "0x777"),
    ] {
        // SAFETY: the call never reaches the driver.
        let [line, _] = printed(refusing(), |it| unsafe {
            it.ze_command_list_append_mem_advise(
                Default::default(),
                Default::default(),
                wild(),
                1,
                advice,
            )
        });
        assert!(
            line.ends_with(&format!("ptr: 0x7000, size: 1, advice: {text})")),
            "{line}"
        );
    }
}

#[test]
fn outputs_are_read_only_after_success() {
    // SAFETY: the handle is the driver's, and the output is a local.
    let call = |it: Driver| unsafe {
        it.ze_driver_get_ipc_properties(it.handle(), &mut Default::default())
    };
    let unread = "zeDriverGetIpcProperties(hDriver: @, pIpcProperties: @)";
    assert_eq!(
        printed(refusing(), call),
        [unread.to_owned(), format!("{unread} = ERROR_UNKNOWN")]
    );

    let [before, after] = printed(Tracer::builder(), |it| {
        it.devices().unwrap()[0].properties()
    });
    assert_eq!(
        before,
        "zeDeviceGetProperties(hDevice: @, pDeviceProperties: @)"
    );
    assert!(after.contains(", type: GPU, vendorId: "), "{after}");
    assert!(
        after.ends_with("name: \"Level Zero software GPU\"}) = SUCCESS"),
        "{after}"
    );
}

#[test]
fn filled_array_is_read_no_further_than_the_caller_made_room() {
    let devices = |builder, mut count: u32| {
        let mut room = [ze::DeviceHandle::NULL; 4];
        // SAFETY: the handle is the driver's, and the array holds at least `count`.
        let [_, line] = printed(builder, |it| unsafe {
            it.ze_device_get(it.handle(), &mut count, room.as_mut_ptr())
        });
        line.replace("zeDeviceGet(hDriver: @, ", "")
            .replace(") = SUCCESS", "")
    };
    assert_eq!(devices(Tracer::builder(), 4), "pCount: 1, phDevices: [@]");
    assert_eq!(devices(Tracer::builder(), 0), "pCount: 1, phDevices: []");
    // SAFETY: the array is initialised already, and the count is the caller's.
    let total = unsafe {
        Tracer::builder().instead(|params: &ze::DeviceGet| {
            params.p_count.get().write(1000);
            Some(ze::Result::SUCCESS)
        })
    };
    assert_eq!(devices(total, 2), "pCount: 1000, phDevices: [null, null]");
}

#[test]
fn long_array_is_cut_and_an_empty_one_is_not_read() {
    let events = |count, events| {
        // SAFETY: the call never reaches the driver, and the array holds `count`.
        let [line, _] = printed(refusing(), |it| unsafe {
            it.ze_command_list_append_wait_on_events(Default::default(), count, events)
        });
        line.split_once("phEvents: ").unwrap().1.to_owned()
    };
    let mut many = [ze::EventHandle::NULL; 100];
    assert_eq!(
        events(100, many.as_mut_ptr()),
        format!("[{}… 100 in all])", "null, ".repeat(16))
    );
    assert_eq!(events(0, wild()), "[])");
}

#[test]
fn device_memory_is_never_read() {
    // SAFETY: the call never reaches the driver.
    let [line, _] = printed(refusing(), |it| unsafe {
        let (list, kernel, event) = Default::default();
        it.ze_command_list_append_launch_kernel_indirect(list, kernel, wild(), event, 0, null_mut())
    });
    assert!(line.contains("pLaunchArgumentsBuffer: 0x7000,"), "{line}");
}

#[test]
fn guarded_pointer_is_followed_only_if_it_is_readable() {
    let values = |pointer, count| {
        // SAFETY: the call never reaches the driver.
        let [line, _] = printed(refusing(), |it| unsafe {
            let (programmable, text) = (Default::default(), null());
            it.zet_metric_create_from_programmable_exp(
                programmable,
                pointer,
                count,
                text,
                text,
                &mut 0,
                null_mut(),
            )
        });
        let (_, rest) = line.split_once("pParameterValues: ").unwrap();
        rest.split_once(", parameterCount").unwrap().0.to_owned()
    };
    let mut value = level_zero::zet::MetricProgrammableParamValueExp::default();
    assert_eq!(values(&mut value, 1), "[{value: <0000000000000000>}]");
    assert_eq!(values(wild(), 1), "0x7000");
    assert_eq!(values(wild(), 0), "[]");
}

#[test]
fn wild_unknown_and_circular_chains_end() {
    assert!(host_allocation(0, wild()).contains("pNext: 0x7000, flags: 0}"));
    assert!(
        host_allocation(0, std::ptr::without_provenance(usize::MAX - 1)).contains("pNext: @, ")
    );
    assert!(host_allocation(0, [0x7654_3210_u64, 0].as_ptr().cast()).contains("pNext: @, "));
    let mut link = ze::RelaxedAllocationLimitsExpDesc::default();
    let link = &raw mut link;
    // SAFETY: it points at a local.
    unsafe { (*link).p_next = link.cast() };
    assert_eq!(host_allocation(0, link.cast()).matches("stype").count(), 8);
}

#[test]
fn reading_stops_at_the_end_of_mapped_memory() {
    // SAFETY: the two pages are ours, and the writes stay in the first.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let (access, private) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        let start = libc::mmap(null_mut(), 2 * page, access, private, -1, 0);
        assert_eq!(libc::mprotect(start.add(page), page, libc::PROT_NONE), 0);
        let last = start.add(page - 4).cast::<[u8; 4]>();
        last.write(*b"tick");
        assert_eq!(kernel_named(last.cast()), "\"tick\"…");
        last.write(
            ze::StructureType::RELAXED_ALLOCATION_LIMITS_EXP_DESC
                .0
                .to_ne_bytes(),
        );
        assert!(host_allocation(0, last.cast()).contains("pNext: @, "));
        libc::munmap(start, 2 * page);
    }
}

#[test]
fn names_stay_text_and_are_bounded() {
    assert_eq!(
        kernel_named(c"\x1b[2J\n\"\xff\u{202e}\u{9b}".as_ptr()),
        r#""\u{1b}[2J\n\"�\u{202e}\u{9b}""#
    );
    let long = CString::new("k".repeat(100_000)).unwrap();
    assert_eq!(
        kernel_named(long.as_ptr()),
        format!("\"{}\"…", "k".repeat(256))
    );
    assert_eq!(
        [
            kernel_named(null()),
            kernel_named(wild()),
            kernel_named(c"".as_ptr())
        ],
        ["null", "0x7000", "\"\""]
    );
}

#[test]
fn walk_keeps_to_the_limits_given() {
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let (own, mut limits) = (tokens.clone(), Limits::default());
    limits.elements = 2;
    let walker = refusing().before_every(move |call| {
        call.walk(2, limits, &mut |token| {
            own.lock().unwrap().push(match token {
                Token::Array(length) => format!("array of {length}"),
                Token::Scalar(ty, bits) => format!("{} {bits}", ty.name()),
                other => format!("{other:?}"),
            });
        });
    });
    // SAFETY: the call never reaches the driver, and the array holds five.
    printed(walker, |it| unsafe {
        it.ze_command_list_append_wait_on_events(
            Default::default(),
            5,
            [ze::EventHandle::NULL; 5].as_mut_ptr(),
        )
    });
    assert_eq!(
        *tokens.lock().unwrap(),
        [
            "array of 5",
            "ze_event_handle_t 0",
            "ze_event_handle_t 0",
            "End"
        ]
    );
}
