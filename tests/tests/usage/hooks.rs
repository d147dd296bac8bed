use level_zero_api::{ApiId, Call, Dispatch, Function, Hooks, Methods, RawFn, ze, zer};

struct NoDriver;

// SAFETY: it gives no function.
unsafe impl Hooks for NoDriver {
    fn next(_: ApiId) -> Option<RawFn> {
        None
    }
}

struct Refusing;

// SAFETY: it gives no function.
unsafe impl Hooks for Refusing {
    fn next(_: ApiId) -> Option<RawFn> {
        unreachable!("the prologue has answered")
    }

    fn prologue(call: &mut Call<'_>) {
        call.fail(ze::Result::ERROR_DEVICE_LOST);
    }
}

#[test]
fn a_missing_function_fails_in_the_way_of_its_return_type() {
    // SAFETY: no driver sees the calls.
    unsafe {
        assert_eq!(
            ze::Init::wrapper::<NoDriver>()(ze::InitFlags(0)),
            ze::Result::ERROR_UNSUPPORTED_FEATURE
        );
        assert!(zer::GetDefaultContext::wrapper::<NoDriver>()().is_null());
        assert_eq!(
            zer::TranslateDeviceHandleToIdentifier::wrapper::<NoDriver>()(ze::DeviceHandle::NULL),
            u32::MAX
        );
    }
}

#[test]
fn a_prologue_can_answer_in_the_drivers_place() {
    // SAFETY: no driver sees the call.
    let result = unsafe { ze::Init::wrapper::<Refusing>()(ze::InitFlags(0)) };
    assert_eq!(result, ze::Result::ERROR_DEVICE_LOST);
}

/// Has two functions that return their argument, and reaches them directly or not.
struct Echo {
    direct: bool,
}

impl Echo {
    fn find(id: ApiId) -> Option<RawFn> {
        extern "C" fn init(flags: ze::InitFlags) -> ze::Result {
            ze::Result(flags.0)
        }
        extern "C" fn identifier(device: ze::DeviceHandle) -> u32 {
            device.0.addr() as u32
        }
        match id {
            ApiId::zeInit => Some(ze::Init::erase(init)),
            ApiId::zerTranslateDeviceHandleToIdentifier => {
                Some(zer::TranslateDeviceHandleToIdentifier::erase(identifier))
            }
            _ => None,
        }
    }
}

// SAFETY: each function has the signature of its id.
unsafe impl Dispatch for Echo {
    type Error = String;

    fn direct(&self, id: ApiId) -> Option<RawFn> {
        Self::find(id).filter(|_| self.direct)
    }

    unsafe fn dispatch(&self, call: &mut Call<'_>) -> Result<(), String> {
        let function = Self::find(call.id()).ok_or("missing")?;
        // SAFETY: the function has the signature of the call.
        unsafe { call.invoke(function) };
        Ok(())
    }

    fn error(&self, id: ApiId, status: ze::Result) -> String {
        format!("{id} = {status}")
    }
}

#[test]
fn methods_give_the_same_on_both_paths() {
    for direct in [true, false] {
        let methods = Methods(Echo { direct });
        let device = |address| ze::DeviceHandle(std::ptr::without_provenance_mut(address));
        // SAFETY: the functions take any value.
        unsafe {
            assert_eq!(methods.ze_init(ze::InitFlags(0)), Ok(()));
            assert_eq!(
                methods.ze_init(ze::InitFlags(1)).unwrap_err(),
                "zeInit = NOT_READY"
            );
            assert_eq!(
                methods.zer_translate_device_handle_to_identifier(device(7)),
                Ok(7)
            );
            assert!(
                methods
                    .zer_translate_device_handle_to_identifier(device(0xffff_ffff))
                    .is_err()
            );
            assert_eq!(methods.zer_get_default_context().unwrap_err(), "missing");
        }
    }
}
