//! Calls every wrapper with distinct arguments, and checks what the hooks and the driver see.

#![allow(non_snake_case, clippy::unit_arg, clippy::unused_unit, clippy::let_unit_value)]

use std::cell::{Cell, RefCell};
use std::fmt::Debug;
use std::mem::MaybeUninit;

use level_zero_api::{ApiId, Call, Function, Hooks, RawFn};

// The seeds of the values. An argument's own is one of these plus its position.
const PASSED: usize = 0;
const CHANGED: usize = 127;
const RESULT: usize = 254;

/// Runs in a hook, and gives the arguments and the result as text.
type Probe = fn(&Call<'_>, bool) -> String;

thread_local! {
    static LOG: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static CASE: Cell<Option<(ApiId, RawFn, Probe)>> = const { Cell::new(None) };
    static BYPASS: Cell<bool> = const { Cell::new(false) };
}

struct Logging;

// SAFETY: each case sets the stand-in driver for its own function.
unsafe impl Hooks for Logging {
    fn next(id: ApiId) -> Option<RawFn> {
        CASE.get().filter(|case| case.0 == id).map(|case| case.1)
    }

    fn bypass(id: ApiId) -> Option<RawFn> {
        Self::next(id).filter(|_| BYPASS.get())
    }

    fn prologue(call: &mut Call<'_>) {
        log(format!("prologue {}", CASE.get().unwrap().2(call, true)));
    }

    fn epilogue(call: &mut Call<'_>) {
        log(format!("epilogue {}", CASE.get().unwrap().2(call, false)));
    }
}

fn log(line: String) {
    LOG.with_borrow_mut(|log| log.push(line));
}

fn text(values: &[&dyn Debug]) -> String {
    format!("{values:?}")
}

/// The next of a run of values that differ in every byte. No pointer among them is followed.
fn next<T: Copy>(seed: &mut usize) -> T {
    *seed += 1;
    let mut value = MaybeUninit::<T>::uninit();
    let is_bool = std::any::type_name::<T>() == "bool";
    for index in 0..size_of::<T>() {
        let byte = if is_bool { *seed % 2 } else { *seed + index * 37 };
        // SAFETY: the byte is inside the value.
        unsafe { value.as_mut_ptr().cast::<u8>().add(index).write(byte as u8) };
    }
    // SAFETY: but for `bool`, the API's types take any bytes.
    unsafe { value.assume_init() }
}

/// Checks the log of a hooked call and a bypassed one.
fn verify(passed: &str, changed: &str, result: &dyn Debug, returned: [&dyn Debug; 2]) {
    let expected = [
        format!("prologue {passed} None"),
        format!("driver {changed}"),
        format!("epilogue {changed} Some({result:?})"),
        format!("driver {passed}"),
    ];
    assert_eq!(LOG.take(), expected);
    assert_eq!(text(&returned), text(&[result, result]));
    assert!(passed != changed || passed == "[]");
}

macro_rules! check {
    ($id:ident $function:ty, ($($arg:ident: $ty:ty),*) -> $output:ty) => {
        #[test]
        #[allow(unused_variables, unused_unsafe)]
        fn $id() {
            unsafe extern "C" fn driver($($arg: $ty),*) -> $output {
                log(format!("driver {}", text(&[$(&$arg),*])));
                next(&mut { RESULT })
            }

            fn probe(call: &Call<'_>, change: bool) -> String {
                let (params, seed) = (call.params::<$function>().unwrap(), &mut { CHANGED });
                let seen = format!("{} {:?}", text(&[$(&params.$arg),*]), call.result::<$function>());
                if change {
                    // SAFETY: the stand-in driver takes any value.
                    unsafe { $(params.$arg.set(next(seed));)* }
                }
                seen
            }

            assert_eq!(ApiId::from_name(stringify!($id)), Some(<$function>::ID));
            assert_eq!(size_of::<$function>(), size_of::<<$function as Function>::Params>());
            CASE.set(Some((ApiId::$id, <$function>::erase(driver), probe)));

            let seed = &mut { CHANGED };
            let changed = text(&[$(&next::<$ty>(seed)),*]);
            let seed = &mut { PASSED };
            $(let $arg: $ty = next(seed);)*
            let [hooked, bypassed] = [false, true].map(|bypass| {
                BYPASS.set(bypass);
                // SAFETY: the stand-in driver takes any value.
                unsafe { <$function>::wrapper::<Logging>()($($arg),*) }
            });
            verify(&text(&[$(&$arg),*]), &changed, &next::<$output>(&mut { RESULT }), [&hooked, &bypassed]);
        }
    };
}

mod cases;
