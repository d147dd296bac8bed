# What a release may hold and no release so far does. Tests add it to the fixture.
---
{type: header, ordinal: "900"}
---
{type: enum, name: $x_no_flags_t, etors: []}
---
{type: enum, name: $x_no_version_t}
---
{type: enum, name: $x_ok_t, etors: [{name: SELF, value: "-1"}, {name: self, value: "0"}, {name: "1", version: "1.1.3"}]}
---
{type: typedef, name: $x_nothing_t, value: void}
---
{type: typedef, name: $x_status_t, value: $x_result_t}
---
{type: typedef, name: $x_done_t, value: $x_widget_done_t}
---
{type: handle, name: $x_err_t}
---
{type: handle, name: $x_value_t}
---
{type: macro, name: $X_T, value: "3"}
---
{type: struct, name: $x_empty_t, members: []}
---
{type: struct, name: $x_option_t, members: [{type: $x_done_t, name: "done[2]"}, {type: bool, name: u32}]}
---
{type: struct, name: $x_default_t, members: [{type: $x_widget_desc_t, name: "value[2]"}, {type: char, name: "none[0]"}]}
---
{type: struct, name: $x_copy_t, members: [{type: float, name: "matrix[3][$X_T]"}, {type: char, name: "text[$X_MAX_LABEL + 1]"}]}
---
{type: struct, name: $x_sized_t, members: [{type: short, name: a}, {type: unsigned long long, name: b}, {type: signed char, name: c}, {type: long long, name: d}]}
---
{type: struct, name: $x_t_t, base: $x_base_desc_t, members: [{type: $x_nothing_t*, name: ze}]}
---
{type: struct, name: $x_untyped_t, members: [{type: uint32_t, name: stype}, {type: void*, name: pNext}]}
---
{type: union, name: $x_debug_t, members: [{type: $x_widget_desc_t, name: default}, {type: $x_done_t, name: done}]}
---
{type: callback, name: $x_fn_t, params: [{type: $x_empty_t*, name: empty}]}
---
{type: function, name: Classless}
---
{type: function, name: Result, params: [{type: $x_copy_t, name: $x_copy_t}, {type: int, name: hooked}, {type: int, name: next}, {type: int, name: c_int}]}
---
{type: function, name: Function, returns: {type: void}, params: [{type: $x_debug_t, name: call}, {type: $x_empty_t*, name: seed}]}
---
{type: function, name: Sized, returns: {type: size_t}, params: [{type: "const float", name: "xyz[3]"}]}
---
{type: function, name: Ok, returns: {type: "const char*"}, params: [{type: "char**", name: _}, {type: bool, name: "true"}]}
---
{type: function, name: Arg, returns: {type: $x_status_t}, params: [{type: $x_done_t*, name: pA}, {type: $x_done_t, name: p_a}]}
---
{type: function, name: Call, returns: {type: $x_done_t}}
---
{type: function, name: Ratio, returns: {type: double}}
---
{type: function, name: Vec, returns: {type: bool}}
---
{type: function, class: $xEnumerator, name: Create, params: [{type: $x_widget_handle_t*, name: phWidget, desc: "[out]"}]}
---
{type: struct, name: $x_ratio_params_t, members: ~}
---
{type: enum, name: $x_gadget_structure_type_t, etors: [{name: MISSING, desc: $x_missing_t}]}
