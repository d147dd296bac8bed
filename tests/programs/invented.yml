# A new file of an invented release, with names that Rust would not take as they are.
---
type: header
desc: "Gizmos"
version: "1.99"
---
type: handle
version: "1.99"
class: $xGizmo
name: $x_gizmo_handle_t
---
type: enum
version: "1.99"
class: $xGizmo
name: $x_3d_gizmo_flags_t
etors:
    - name: "2D"
    - name: "3D"
    - name: SELF
---
type: enum
version: "1.99"
name: $x_self_t
etors:
    - name: "64BIT"
    - name: TYPE
---
type: struct
version: "1.99"
class: $xGizmo
name: $x_3d_gizmo_desc_t
base: $x_base_desc_t
members:
    - { type: $x_3d_gizmo_flags_t, name: type, desc: "[in]" }
    - { type: $x_self_t, name: Self, desc: "[in]" }
    - { type: uint8_t, name: self, desc: "[in]" }
    - { type: uint32_t, name: fn, desc: "[in]" }
    - { type: "const float*", name: match, desc: "[in][range(0, fn)]" }
    - { type: char, name: "crate[8]", desc: "[in]" }
    - { type: uint64_t, name: gen, desc: "[in]" }
---
type: function
version: "1.99"
class: $xGizmo
name: Create
params:
    - { type: "const $x_3d_gizmo_desc_t*", name: type, desc: "[in]" }
    - { type: uint32_t, name: gen, desc: "[in]" }
    - { type: "$x_gizmo_handle_t*", name: self, desc: "[out]" }
---
type: function
version: "1.99"
class: $xGizmo
name: 3DMatch
params:
    - { type: $x_gizmo_handle_t, name: self, desc: "[in]" }
    - { type: $x_self_t, name: Self, desc: "[in]" }
    - { type: "uint32_t*", name: fn, desc: "[in,out]" }
    - { type: "double*", name: match, desc: "[out][optional][range(0, *fn)]" }
---
type: function
version: "1.99"
class: $xGizmo
name: Destroy
params:
    - { type: $x_gizmo_handle_t, name: crate, desc: "[in][release]" }
---
type: function
version: "1.99"
class: $xGizmo
name: AppendLaunch
params:
    - { type: $x_command_list_handle_t, name: hCommandList, desc: "[in]" }
    - { type: $x_kernel_handle_t, name: hKernel, desc: "[in]" }
    - { type: "const $x_group_count_t*", name: pGroups, desc: "[in]" }
    - { type: $x_event_handle_t, name: hSignalEvent, desc: "[in][optional]" }
    - { type: uint32_t, name: numWaitEvents, desc: "[in][optional]" }
    - { type: "$x_event_handle_t*", name: phWaitEvents, desc: "[in][optional][range(0, numWaitEvents)]" }
---
type: function
version: "1.99"
class: $x
name: Self
params: []
---
type: function
version: "1.99"
class: $x
name: 3D
params:
    - { type: int, name: async, desc: "[in]" }
---
type: class
version: "1.99"
name: $xGizmo
