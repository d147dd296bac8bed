use std::collections::BTreeMap;
use std::ffi::c_void;

use level_zero_api::{ApiId, Provider, RawFn, Table, TableRequest, Version, ze};
use level_zero_spec::{Model, Options};
use level_zero_tests::{need, spec};

/// Puts each function's index, plus one, in its slot.
struct Numbering;

impl Provider for Numbering {
    fn fill(request: TableRequest<'_>) -> ze::Result {
        for slot in request.slots() {
            // SAFETY: the number is not zero, and nothing calls it.
            unsafe {
                slot.set(Some(std::mem::transmute::<usize, RawFn>(
                    slot.id().index() + 1,
                )))
            };
        }
        ze::Result::SUCCESS
    }
}

level_zero_api::export_getters!(Numbering);

fn device_table(version: ze::ApiVersion) -> (ze::Result, Vec<ApiId>) {
    let mut slots = [0usize; 100];
    // SAFETY: the array is longer than any version's table.
    let result = unsafe { zeGetDeviceProcAddrTable(version, slots.as_mut_ptr().cast::<c_void>()) };
    let written = slots
        .iter()
        .rposition(|&slot| slot != 0)
        .map_or(0, |last| last + 1);
    (
        result,
        slots[..written]
            .iter()
            .map(|slot| ApiId::ALL[slot - 1])
            .collect(),
    )
}

#[test]
fn a_getter_writes_only_the_slots_of_the_version_asked_for() {
    let all = ApiId::zeDeviceGet.slot().unwrap().0.functions();
    assert_eq!(device_table(ze::ApiVersion::new(1, 0)).1, all[..14]);
    assert_eq!(device_table(ze::ApiVersion::new(1, 1)).1, all[..15]);
    assert_eq!(device_table(ze::ApiVersion::new(1, 99)).1, all);
    assert_eq!(
        device_table(ze::ApiVersion::new(2, 0)),
        (ze::Result::ERROR_UNSUPPORTED_VERSION, vec![])
    );
    // SAFETY: a getter takes null.
    let result =
        unsafe { zerGetGlobalProcAddrTable(ze::ApiVersion::CURRENT, std::ptr::null_mut()) };
    assert_eq!(result, ze::Result::ERROR_INVALID_NULL_POINTER);
}

/// A loader of an older release has that release's tables, and passes only its version.
#[test]
fn the_slots_of_each_version_are_those_of_its_own_release() {
    let mut different = Vec::new();
    for release in spec::RELEASES {
        let reading = level_zero_spec::read(&need!(spec::release(release)), &Options::default());
        let model = Model::new(reading.unwrap().snapshot).unwrap();
        let version = Version::new(1, model.api_version().minor.into());
        let theirs: BTreeMap<_, _> = model
            .tables()
            .iter()
            .map(|it| (it.name(), &it.functions[..]))
            .collect();
        for table in Table::all() {
            let ours: Vec<_> = table
                .functions_at(version)
                .map(|id| id.name().to_owned())
                .collect();
            // A loader never asks for a table that it lacks.
            if theirs
                .get(table.name())
                .is_some_and(|theirs| ours != *theirs)
            {
                different.push(format!("{release} {table:?}"));
            }
        }
    }
    // The first tag of 1.10 is a draft. Later releases rearranged these tables.
    let draft = [
        "1.10 ze_command_list_exp_dditable_t",
        "1.10 zet_device_exp_dditable_t",
        "1.10 zet_metric_group_exp_dditable_t",
        "1.10 zes_device_exp_dditable_t",
        "1.10 zes_vf_management_exp_dditable_t",
    ];
    assert_eq!(different, draft);
}
