//! The driver's end of a [`SoftGpu`](crate::SoftGpu).
//!
//! A loader loads its own copy of this code, so the two ends share only C's ABI, and speak JSON.

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::catch_unwind;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::start;
use crate::engine::Body;
use crate::log::Launch;

/// Receives JSON, which is valid only during the call.
pub(crate) type Receiver = unsafe extern "C" fn(*mut c_void, *const c_char);
pub(crate) type Control = unsafe extern "C" fn(*const c_char, Receiver, *mut c_void);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start(String),
    Configure(String),
    /// `body` is a [`Receiver`] of launches and its data. Both stay valid for ever.
    Define {
        name: String,
        nanos: u64,
        arguments: Option<Vec<u32>>,
        body: Option<(usize, usize)>,
    },
    Advance(u64),
    Now,
    Calls,
    Executions,
    TakeExecutions,
    Live,
}

pub(crate) fn to_c(value: &impl Serialize) -> CString {
    let json = serde_json::to_vec(value).expect("these types are plain data");
    CString::new(json).expect("JSON escapes NUL")
}

/// Answers a [`Request`] with a `Result<Value, String>`.
///
/// # Safety
///
/// `request` must be a string, and it must be sound to call `reply` with `context`, and any body.
#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn softgpu_control_1(
    request: *const c_char,
    reply: Receiver,
    context: *mut c_void,
) {
    // SAFETY: the caller's promise.
    let request = unsafe { CStr::from_ptr(request) };
    let answer = catch_unwind(|| {
        answer(serde_json::from_slice(request.to_bytes()).map_err(|it| it.to_string())?)
    });
    let answer = answer.unwrap_or_else(|_| Err("the driver panicked".to_owned()));
    // SAFETY: the caller's promise.
    unsafe { reply(context, to_c(&answer).as_ptr()) }
}

fn answer(request: Request) -> Result<Value, String> {
    if let Request::Start(persona) = &request {
        start::start(persona)?;
    }
    let driver = start::get()?;
    match request {
        Request::Start(_) => {}
        Request::Configure(options) => {
            let settings: Result<Vec<_>, _> = options
                .split('+')
                .map(|option| option.trim().parse())
                .collect();
            settings?
                .into_iter()
                .for_each(|setting| driver.apply(setting));
        }
        Request::Define {
            name,
            nanos,
            arguments,
            body,
        } => {
            driver
                .state()
                .definitions
                .define(&name, nanos, arguments, body.map(call_back));
        }
        Request::Advance(nanos) => driver.advance(nanos),
        Request::Now => return Ok(json!(driver.state().engine.clock().now())),
        Request::Calls => return Ok(json!(driver.state().log.calls)),
        Request::Executions => return Ok(json!(driver.lock_and_advance().log.executions)),
        Request::TakeExecutions => {
            return Ok(json!(std::mem::take(
                &mut driver.lock_and_advance().log.executions
            )));
        }
        Request::Live => return Ok(json!(driver.state().live())),
    }
    Ok(Value::Null)
}

fn call_back((receiver, data): (usize, usize)) -> Body {
    // SAFETY: the one who sent the request vouches for the function and its data.
    Box::new(move |launch: &Launch| unsafe {
        let receiver =
            std::mem::transmute::<*const (), Receiver>(std::ptr::with_exposed_provenance(receiver));
        receiver(
            std::ptr::with_exposed_provenance_mut(data),
            to_c(launch).as_ptr(),
        );
    })
}
