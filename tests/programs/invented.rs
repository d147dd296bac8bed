//! Calls a function of `invented.yml` through its wrapper, and prints its descriptors.

use level_zero_api::{ApiId, Call, Function, Hooks, RawFn, SPEC_RELEASE, ze};

struct Printing;

// SAFETY: `next` gives a function with the signature of the id.
unsafe impl Hooks for Printing {
    fn next(id: ApiId) -> Option<RawFn> {
        (id == ApiId::zeGizmoCreate).then(|| ze::GizmoCreate::erase(driver))
    }

    fn prologue(call: &mut Call<'_>) {
        let params = call.params::<ze::GizmoCreate>().unwrap();
        println!("before {} {}", call.id(), params.gen_.get());
    }

    fn epilogue(call: &mut Call<'_>) {
        println!("after {:?}", call.status().map(|it| it.0));
    }
}

unsafe extern "C" fn driver(
    desc: *const ze::_3dGizmoDesc,
    number: u32,
    _: *mut ze::GizmoHandle,
) -> ze::Result {
    // SAFETY: `main` passes a live struct.
    let desc = unsafe { &*desc };
    println!("driver {:#x} {} {number}", desc.stype.0, desc.type_.0);
    ze::Result::NOT_READY
}

fn main() {
    let desc = ze::_3dGizmoDesc {
        type_: ze::_3dGizmoFlags::_3D,
        ..Default::default()
    };
    // SAFETY: the driver reads only the struct.
    unsafe {
        let _ = ze::GizmoCreate::wrapper::<Printing>()(&desc, 7, std::ptr::null_mut());
    }

    for name in ["zeGizmoCreate", "zeGizmo3DMatch", "zeGizmoDestroy"] {
        let id = ApiId::from_name(name).unwrap();
        println!("{id} of {SPEC_RELEASE} in slot {}", id.slot().unwrap().1);
        for it in id.params() {
            let creates = if it.creates() { " creates" } else { "" };
            let releases = if it.releases() { " releases" } else { "" };
            println!("  {it:?} {:?}{creates}{releases}", it.direction());
        }
    }
    let stypes = level_zero_api::describe::Type::from_name("ze_structure_type_t").unwrap();
    let ty = stypes.structure(desc.stype.0).unwrap();
    println!("{ty:?}");
    ty.fields().skip(2).for_each(|it| println!("  {it:?}"));
    let flags = ty.fields().get(2).unwrap();
    assert_eq!(
        flags.offset(),
        std::mem::offset_of!(ze::_3dGizmoDesc, type_)
    );
    println!("{:?}", flags.ty().enumerators().collect::<Vec<_>>());
}
