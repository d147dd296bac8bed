use level_zero_api::sys::{FixedStr, ze, zer, zes, zex};

#[test]
fn enums_and_flags_print_by_name_and_take_unknown_values() {
    assert_eq!(
        ze::Result::ERROR_DEVICE_LOST.to_string(),
        "ERROR_DEVICE_LOST"
    );
    assert_eq!(format!("{:?}", ze::DeviceType(0x99)), "0x99");
    assert_eq!(ze::DeviceType(0x99).name(), None);
    let flags = ze::InitFlags::GPU_ONLY | ze::InitFlags::VPU_ONLY | ze::InitFlags(0x80);
    assert_eq!(flags.to_string(), "GPU_ONLY | VPU_ONLY | 0x80");
    assert_eq!(ze::InitFlags::empty().to_string(), "0");
    assert!(!(flags & !ze::InitFlags::GPU_ONLY).contains(ze::InitFlags::GPU_ONLY));
}

#[test]
fn default_sets_stype_even_where_its_name_is_irregular_or_nested() {
    assert_eq!(
        ze::DeviceProperties::default().stype,
        ze::StructureType::DEVICE_PROPERTIES
    );
    assert_eq!(ze::DeviceIpVersionExt::default().stype.0, 0x1000f);
    assert_eq!(
        ze::KernelMaxGroupSizePropertiesExt::default().stype.0,
        0x10013
    );
    assert_eq!(
        zes::DeviceProperties::default().core.stype,
        ze::StructureType::DEVICE_PROPERTIES
    );
    assert_eq!(zex::CounterBasedEventDesc::default().stype.0, 0x3001c);
    assert_eq!(
        zer::DEFAULT_GPU_IMMEDIATE_COMMAND_QUEUE_DESC.mode,
        ze::CommandQueueMode::ASYNCHRONOUS
    );
}

#[test]
fn push_next_links_structs_and_makes_no_loop_of_a_repeat() {
    let mut properties = ze::DeviceProperties::default();
    let (mut ip, mut luid) = (
        ze::DeviceIpVersionExt::default(),
        ze::DeviceLuidExtProperties::default(),
    );
    properties
        .push_next(&mut ip)
        .push_next(&mut luid)
        .push_next(&mut luid);
    assert_eq!(properties.p_next, (&raw mut luid).cast());
    assert_eq!(luid.p_next, (&raw mut ip).cast());
    assert!(ip.p_next.is_null());
}

#[test]
fn answers_are_no_errors() {
    use ze::Result as It;
    for answer in [It::SUCCESS, It::NOT_READY, It::QUERY_TRUE, It::QUERY_FALSE] {
        assert!(!answer.is_error(), "{answer}");
    }
    for error in [It::ERROR_DEVICE_LOST, It::ERROR_UNKNOWN, It(2)] {
        assert!(error.is_error(), "{error}");
    }
}

#[test]
fn results_work_with_the_question_mark() {
    fn run(result: ze::Result) -> Result<(), Box<dyn std::error::Error>> {
        Ok(result.check()?)
    }
    assert!(run(ze::Result::SUCCESS).is_ok());
    assert_eq!(
        run(ze::Result::NOT_READY).unwrap_err().to_string(),
        "NOT_READY"
    );
}

#[test]
fn fixed_strings_read_safely_whatever_the_driver_wrote() {
    assert_eq!(FixedStr::<8>::new("Arc").as_c_str(), Ok(c"Arc"));
    assert_eq!(FixedStr::<4>::new("abé").as_bytes(), b"ab");
    assert_eq!(FixedStr::<0>::new("a").as_bytes(), b"");
    let full = FixedStr(*b"ab\xff");
    assert!(full.as_c_str().is_err());
    assert_eq!(full.to_string(), "ab\u{fffd}");
}
