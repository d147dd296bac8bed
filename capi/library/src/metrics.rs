//! The hardware metrics of each kernel.

use std::ffi::{CStr, CString, c_char, c_void};

use level_zero::ze;
use level_zero_metrics::{Error, Group, NoValues, Queries, Summary, Value, Values};
use level_zero_timing::Record;

use crate::arguments::{null_pointer, output};
use crate::error::{Failure, boundary, c_string};
use crate::mechanism::{Choice, lzrs_mechanism_t};
use crate::timing::{self, Attached, Gate, lzrs_record_t, lzrs_timing_t};

/// How the values of a metric add up over executions: one of `LZRS_SUMMARY_…`.
pub type lzrs_summary_t = u32;
/// They do not: it is a timestamp, an address or a flag.
pub const LZRS_SUMMARY_NONE: lzrs_summary_t = 0;
/// They are summed.
pub const LZRS_SUMMARY_SUM: lzrs_summary_t = 1;
/// They are averaged.
pub const LZRS_SUMMARY_MEAN: lzrs_summary_t = 2;

/// A metric, with its value for one execution on the whole device.
#[repr(C)]
pub struct lzrs_metric_t {
    /// Such as "GpuTime".
    pub name: *const c_char,
    /// Such as "ns".
    pub unit: *const c_char,
    /// What the driver says that it measures.
    pub description: *const c_char,
    /// How its values add up.
    pub summary: lzrs_summary_t,
    /// 1 if the driver gives it as a whole number or a flag, else 0.
    pub is_integer: u8,
    /// Its exact value if it `is_integer`, else 0.
    pub integer: u64,
    /// Its value.
    pub value: f64,
}

/// The metrics of one execution. They and their text last only for the callback. A later release may add members at the end.
#[repr(C)]
pub struct lzrs_metrics_t {
    /// NULL if it has values. Otherwise a code that never changes, such as "executed-again". A copy has "no-kernel".
    pub missing_code: *const c_char,
    /// NULL if it has values. Otherwise the reason, as the end of a sentence.
    pub missing_reason: *const c_char,
    /// How many metrics it has, or 0.
    pub count: u32,
    /// Those metrics.
    pub metrics: *const lzrs_metric_t,
}

/// As `lzrs_record_callback_t`, with the record's metrics.
pub type lzrs_metrics_callback_t = Option<
    unsafe extern "C" fn(
        record: *const lzrs_record_t,
        metrics: *const lzrs_metrics_t,
        user_data: *mut c_void,
    ),
>;

struct Callback {
    function: unsafe extern "C" fn(*const lzrs_record_t, *const lzrs_metrics_t, *mut c_void),
    user_data: *mut c_void,
    /// The name, the unit and the description of each metric of each group so far.
    texts: Vec<(Group, Vec<[CString; 3]>)>,
    metrics: Vec<lzrs_metric_t>,
}

// SAFETY: only the callback follows the user data, and it is made to run on any thread. The other pointers are into `texts`.
unsafe impl Send for Callback {}

impl Callback {
    fn run(&mut self, record: &Record, values: Result<Values<'_>, NoValues>) {
        self.metrics.clear();
        values.iter().for_each(|it| self.convert(*it));
        let missing = values
            .err()
            .map(|it| [it.code(), &it.to_string()].map(c_string));
        let missing = |index: usize| {
            missing
                .as_ref()
                .map_or(std::ptr::null(), |it| it[index].as_ptr())
        };
        let metrics = lzrs_metrics_t {
            missing_code: missing(0),
            missing_reason: missing(1),
            count: self.metrics.len() as u32,
            metrics: self.metrics.as_ptr(),
        };
        // SAFETY: the promise of whoever made the timing, and the text outlives the call.
        timing::in_callback(record, |it| unsafe {
            (self.function)(it, &metrics, self.user_data)
        });
    }

    fn convert(&mut self, values: Values<'_>) {
        let group = values.group();
        let index = (self.texts.iter())
            .position(|it| it.0.handle() == group.handle())
            .unwrap_or_else(|| {
                let texts = group
                    .metrics()
                    .iter()
                    .map(|it| [it.name(), it.unit(), it.description()].map(c_string));
                self.texts.push((group.clone(), texts.collect()));
                self.texts.len() - 1
            });
        for ((metric, value), [name, unit, description]) in values.iter().zip(&self.texts[index].1)
        {
            let integer = match value {
                Value::Integer(it) => Some(it),
                Value::Bool(it) => Some(it.into()),
                _ => None,
            };
            self.metrics.push(lzrs_metric_t {
                name: name.as_ptr(),
                unit: unit.as_ptr(),
                description: description.as_ptr(),
                summary: match metric.summary() {
                    Summary::Sum | Summary::Elapsed => LZRS_SUMMARY_SUM,
                    Summary::Mean => LZRS_SUMMARY_MEAN,
                    _ => LZRS_SUMMARY_NONE,
                },
                is_integer: integer.is_some().into(),
                integer: integer.unwrap_or(0),
                value: value.to_f64(),
            });
        }
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Runtime(error) => error.into(),
        Error::UnknownGroup { .. } => {
            Failure::new(ze::Result::ERROR_INVALID_ARGUMENT, error.to_string())
        }
        _ => Failure::new(ze::Result::ERROR_NOT_AVAILABLE, error.to_string()),
    }
}

/// As `lzrs_timing_create`, with a query of the metric group with this name around each kernel. That serialises kernels.
///
/// It needs `ZET_ENABLE_METRICS=1`. For an unknown group, `lzrs_last_error` lists the known ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_timing_create_with_metrics(
    mechanism: lzrs_mechanism_t,
    group: *const c_char,
    callback: lzrs_metrics_callback_t,
    user_data: *mut c_void,
    timing: *mut *mut lzrs_timing_t,
    used: *mut lzrs_mechanism_t,
) -> ze::Result {
    boundary("lzrs_timing_create_with_metrics", || {
        // SAFETY: the caller's promise.
        let (out, group) = unsafe {
            let group = group
                .as_ref()
                .map(|_| CStr::from_ptr(group).to_string_lossy());
            (
                output(timing, "timing")?,
                group.ok_or_else(|| null_pointer("group"))?,
            )
        };
        let gate = Gate::new(Callback {
            function: callback.ok_or_else(|| null_pointer("callback"))?,
            user_data,
            texts: Vec::new(),
            metrics: Vec::new(),
        });
        let (choice, shared) = (Choice::new(mechanism)?, gate.share());
        let sink = move |record: &Record, values: Result<Values<'_>, NoValues>| {
            shared.enter(|it| it.run(record, values));
        };
        let builder = match choice.mechanism {
            Some(mechanism) => Queries::builder(&group).mechanism(mechanism),
            None => Queries::builder(&group).whole_process(),
        };
        let attached = Attached::Queries(builder.attach(&choice.lz, sink).map_err(failure)?);
        // SAFETY: the caller's promise.
        out.write(unsafe { timing::publish(attached, gate, &choice, used) });
        Ok(())
    })
}
