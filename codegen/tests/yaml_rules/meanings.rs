//! What the rules make of functions that no release has.

use level_zero_spec::Model;

use crate::Spec;

/// A parameter, whose type follows from its name.
fn parameter(name: &str) -> String {
    let (ty, tags) = match name {
        "hList" | "hOtherList" => ("$x_command_list_handle_t", "[in]"),
        "phLists" => ("$x_command_list_handle_t*", "[in][range(0, count)]"),
        "hEvent" | "hSignalEvent" => ("$x_event_handle_t", "[in]"),
        "phEvents" | "phWaitEvents" => ("$x_event_handle_t*", "[in][range(0, count)]"),
        "hKernel" => ("$x_kernel_handle_t", "[in]"),
        "hGraph" => ("$x_executable_graph_handle_t", "[in]"),
        "hImage" => ("$x_image_handle_t", "[in]"),
        "hCup" => ("$x_cup_handle_t", "[in]"),
        "hOldCup" => ("$x_cup_handle_t", "[in][release]"),
        "phCup" => ("$x_cup_handle_t*", "[out]"),
        "pGroups" => ("const $x_group_count_t*", "[in]"),
        "pNext" | "srcptr" | "ptr" => ("const void*", "[in]"),
        "dstptr" => ("void*", "[in]"),
        "pOld" => ("void*", "[in][release]"),
        "pptr" => ("void**", "[out]"),
        "count" => ("uint32_t", "[in]"),
        _ => panic!("no type for {name}"),
    };
    format!("{{type: '{ty}', name: {name}, desc: '{tags}'}}")
}

/// The fixture with these functions, each written as `Class Name parameter…`.
fn model(functions: &[&str]) -> Model {
    let handles = "command_list event kernel executable_graph image cup".split(' ');
    let handles = handles.map(|it| format!("{{type: handle, name: $x_{it}_handle_t}}"));
    let mut documents: Vec<_> = handles.collect();
    documents
        .push("{type: struct, name: $x_group_count_t, members: [{type: int, name: x}]}".into());
    for function in functions {
        let words: Vec<_> = function.split(' ').collect();
        let params: Vec<_> = words[2..].iter().map(|name| parameter(name)).collect();
        let (class, name, params) = (words[0], words[1], params.join(", "));
        documents.push(format!(
            "{{type: function, class: $x{class}, name: {name}, params: [{params}]}}"
        ));
    }
    Spec::with(&Vec::from_iter(documents.iter().map(String::as_str))).model()
}

fn describe(model: &Model, name: &str) -> String {
    let params = model.get(name).expect(name).fields();
    model.meaning(name).unwrap().describe(params)
}

fn c_name(function: &str) -> String {
    format!("ze{}", String::from_iter(function.split(' ').take(2)))
}

#[test]
fn a_new_variant_of_a_known_command_is_understood() {
    for (function, expected) in [
        (
            "CommandList AppendSignalEventWithParameters hList pNext hEvent",
            "signal (command list: hList, signal event: hEvent)",
        ),
        (
            "CommandList AppendWaitOnEventsWithParametersExp2 hList pNext count phEvents",
            "wait (command list: hList, wait events: phEvents)",
        ),
        (
            "CommandList AppendBarrierWithParameters hList pNext hSignalEvent",
            "barrier (command list: hList, signal event: hSignalEvent)",
        ),
        (
            "CommandList AppendLaunchKernelIndirectExt hList hKernel pGroups hSignalEvent",
            "launch (command list: hList, kernel: hKernel, signal event: hSignalEvent)",
        ),
        (
            "CommandList AppendImageCopyFromFile hList hImage ptr hSignalEvent",
            "copy (command list: hList, signal event: hSignalEvent)",
        ),
    ] {
        let model = model(&[function]);
        assert_eq!(describe(&model, &c_name(function)), expected);
        assert!(model.meaning(&c_name(function)).unwrap().is_append);
    }
}

#[test]
fn an_append_that_only_resembles_a_known_one_is_unknown_and_is_listed() {
    let functions = [
        "CommandList AppendSetCopyEngine hList count",
        "CommandList AppendFillMode hList count hSignalEvent",
        "CommandList AppendCancelLaunch hList hKernel",
        "CommandList AppendBarrierHint hList count",
        "CommandList AppendCopyAndFill hList dstptr srcptr hSignalEvent",
        "CommandList AppendCopyWithKernel hList hKernel dstptr srcptr hSignalEvent",
        "CommandList AppendMemoryCopyAfter hList dstptr srcptr hEvent hSignalEvent",
        "CommandList AppendMemoryCopyOn hList hOtherList dstptr srcptr hSignalEvent",
        "CommandList AppendSignalEventIf hList hEvent count",
        "CommandList AppendSignalEventExt hList count phEvents",
        "CommandList AppendWaitOnCommandLists hList count phLists",
        "CommandList AppendGraphUpload hList hGraph hSignalEvent",
        "CommandList Enqueue hList hSignalEvent count phWaitEvents",
    ];
    let model = model(&functions);
    let reviews = format!("{:?}", model.reviews().unwrap());
    for name in functions.map(c_name) {
        let meaning = describe(&model, &name);
        assert!(meaning.starts_with("unknown"), "{name}: {meaning}");
        assert!(model.meaning(&name).unwrap().is_append, "{name}");
        assert!(reviews.contains(&format!("`{name}` is an append of unknown")));
    }
}

#[test]
fn a_word_in_the_name_of_a_getter_or_a_setter_is_no_action() {
    for (function, expected) in [
        (
            "CommandList GetAppendCount hList",
            "other (command list: hList)",
        ),
        (
            "Kernel SetSynchronizeMode hKernel",
            "other (kernel: hKernel)",
        ),
        ("Cup QueryStatus hCup", "other"),
    ] {
        let model = model(&[function]);
        assert_eq!(describe(&model, &c_name(function)), expected);
        assert!(!model.meaning(&c_name(function)).unwrap().is_append);
    }
}

#[test]
fn a_new_handle_gets_the_destroyer_of_its_own_extension() {
    let model = model(&[
        "Cup CreateExp phCup",
        "Cup CreateExt phCup",
        "Cup DestroyExp hCup",
        "Cup DestroyExt hCup",
        "Cup Merge hCup hOldCup",
    ]);
    for suffix in ["Exp", "Ext"] {
        assert_eq!(
            describe(&model, &format!("zeCupCreate{suffix}")),
            format!("create (phCup is destroyed by zeCupDestroy{suffix})")
        );
    }
}

#[test]
fn an_output_that_may_be_borrowed_has_no_destroyer_and_is_listed() {
    let model = model(&[
        "Mem AllocPinned pptr",
        "Mem MapToHost srcptr pptr",
        "Mem Free pOld",
        "Kernel FindCup hKernel phCup",
        "Cup Destroy hCup",
    ]);
    let allocates = "create (pptr is destroyed by zeMemFree)";
    assert_eq!(describe(&model, "zeMemAllocPinned"), allocates);
    let reviews = model.reviews().unwrap();
    let rows = reviews.iter().map(ToString::to_string);
    let rows: Vec<_> = rows.filter(|it| it.contains("\tcreates\t")).collect();
    let expected = [
        ("zeMemMapToHost", "pptr"),
        ("zeKernelFindCup", "phCup"),
        ("zeWidgetList", "phWidgets"),
    ];
    assert_eq!(rows.len(), expected.len(), "{rows:#?}");
    for (row, (name, output)) in rows.iter().zip(expected) {
        assert!(row.ends_with(&format!("\n{name}\t{output}\tcreates\tREASON")));
        assert!(!describe(&model, name).contains("destroyed"), "{name}");
    }
}
