//! What is left for a person.

use level_zero_spec::Model;

use crate::Spec;

/// The one review that names `subject`.
#[track_caller]
fn review(spec: Spec, subject: &str) -> String {
    let model = Model::new(spec.read().unwrap().snapshot).unwrap();
    let all = model.reviews().unwrap();
    let found = all.iter().map(ToString::to_string);
    let mut found: Vec<_> = found.filter(|it| it.contains(subject)).collect();
    assert_eq!(found.len(), 1, "{all:#?}");
    found.remove(0)
}

#[test]
fn a_struct_that_extends_nothing_gets_a_likely_base() {
    let review = review(Spec::new(), "extends nothing");
    assert!(review.contains("--> core/widget.yml:"), "{review}");
    let row = "extends.tsv, or `-` if it has none; a base below is a guess:\n\
        ze_widget_polish_ext_desc_t\tze_widget_desc_t\tREASON";
    assert!(review.ends_with(row), "{review}");
}

#[test]
fn an_unchecked_pointer_gets_a_row() {
    let review = review(Spec::new(), "of `zeWidgetList`");
    assert!(review.contains("may be device memory"), "{review}");
    let row = "pointers.tsv:\nzeWidgetList\tpCount phWidgets";
    assert!(review.ends_with(row), "{review}");
}

#[test]
fn an_append_of_unknown_meaning_gets_a_row() {
    let spec = Spec::with(&[
        "{type: handle, name: $x_command_list_handle_t}",
        "{type: function, class: $xCommandList, name: AppendSpin, \
            params: [{type: $x_command_list_handle_t, name: hCommandList}]}",
    ]);
    let review = review(spec, "unknown meaning");
    assert!(review.contains("core/added.yml:2"), "{review}");
    let row = "\nzeCommandListAppendSpin\tother\tREASON";
    assert!(review.ends_with(row), "{review}");
}

#[test]
fn a_name_that_the_driver_offers_for_a_new_function_gets_an_entry() {
    let spec = Spec::with(&[
        "{type: function, class: $xDevice, name: GetAggregatedCopyOffloadIncrementValueExt, \
        params: [{type: int, name: value, desc: '[in][optional]'}]}",
    ]);
    let review = review(spec, "alias");
    let entry = "\n--- {type: function, name: zexDeviceGetAggregatedCopyOffloadIncrementValue, \
        alias_of: zeDeviceGetAggregatedCopyOffloadIncrementValueExt, \
        params: [{type: \"int\", name: value, desc: \"[in][optional]\"}]}";
    assert!(review.ends_with(entry), "{review}");
}

#[test]
fn an_entry_that_the_spec_has_caught_up_with_is_listed_and_is_not_stale() {
    let spec = Spec::with(&[
        "{type: handle, name: zex_variable_handle_t}",
        "{type: struct, name: $x_module_desc_t, base: $x_base_desc_t}",
        "{type: struct, name: $x_module_program_exp_desc_t, base: $x_base_desc_t, \
            desc: In pNext of $x_module_desc_t}",
    ]);
    let model = spec.tag("v1.99.0").model();
    let reviews = format!("{:?}", model.reviews().unwrap());
    assert!(reviews.contains("says that `ze_module_program_exp_desc_t` extends"));
    assert!(reviews.contains("now has `zex_variable_handle_t`"));
    assert!(!format!("{:?}", model.stale_overlays()).contains("the spec itself"));
}

#[test]
fn an_alias_is_a_plain_function_until_the_spec_has_its_original() {
    const ALIAS: &str = "zeKernelGetModuleHandleExt";
    let alias_of_and_is_stale = |output: Option<&str>| {
        let original = output.map(|ty| {
            format!(
                "{{type: function, class: $xKernel, name: GetModuleHandle, params: \
                [{{type: $x_kernel_handle_t, name: hKernel}}, {{type: {ty}, name: phModule}}]}}"
            )
        });
        let mut documents = vec![
            "{type: handle, name: $x_kernel_handle_t}",
            "{type: handle, name: $x_module_handle_t}",
        ];
        documents.extend(original.as_deref());
        let model = Spec::with(&documents).tag("v1.99.0").model();
        let alias = model.get(ALIAS).unwrap().function().unwrap();
        let stale = format!("{:?}", model.stale_overlays());
        let is_stale = stale.contains("zeKernelGetModuleHandle");
        (alias.alias_of.clone(), is_stale)
    };
    assert_eq!(alias_of_and_is_stale(None), (None, false));
    assert_eq!(
        alias_of_and_is_stale(Some("$x_module_handle_t*")),
        (Some("zeKernelGetModuleHandle".to_owned()), false)
    );
    assert_eq!(alias_of_and_is_stale(Some("int*")), (None, true));
}
