//! What is known of each function. None of it needs a driver.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use level_zero::api::{Action, Purpose};
use level_zero::{ApiId, ze};

use crate::arguments::{self, output};
use crate::error::{boundary, c_string};

/// What a function appends to a command list: one of `LZRS_COMMAND_…`.
pub type lzrs_command_t = u32;
/// Nothing, or none of the three below.
pub const LZRS_COMMAND_OTHER: lzrs_command_t = 0;
/// The launch of one or more kernels.
pub const LZRS_COMMAND_LAUNCH: lzrs_command_t = 1;
/// A copy of memory or of an image.
pub const LZRS_COMMAND_COPY: lzrs_command_t = 2;
/// A fill of memory.
pub const LZRS_COMMAND_FILL: lzrs_command_t = 3;

/// The facts about one function. They last as long as the process. A later release may add members at the end.
#[repr(C)]
pub struct lzrs_function_info_t {
    /// Its name, such as "zeMemFree".
    pub name: *const c_char,
    /// The version of the spec that added it, or 0 if it is only Intel's.
    pub since: u32,
    /// The first release of Intel's GPU driver that has it, such as "25.22", or NULL.
    /// The tables start at "23.05", so that also stands for older releases.
    pub first_driver: *const c_char,
    /// The `driverVersion` of that release, or 0.
    pub first_driver_version: u32,
    /// What it appends.
    pub command: lzrs_command_t,
    /// How many parameters it has.
    pub parameter_count: u32,
    /// Which parameter is its command list, from 0, or -1.
    pub command_list_index: i32,
    /// Which parameter is its one kernel, or -1.
    pub kernel_index: i32,
    /// Which parameter is its signal event, or -1.
    pub signal_event_index: i32,
}

/// The facts, and the text that they point at.
struct Row(
    lzrs_function_info_t,
    #[allow(dead_code, reason = "only C reads it")] Option<CString>,
);

// SAFETY: it points only at text that never changes.
unsafe impl Send for Row {}
// SAFETY: as for `Send`.
unsafe impl Sync for Row {}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| ApiId::ALL.iter().copied().map(row).collect());

fn row(id: ApiId) -> Row {
    let index = |purpose| id.meaning().index(purpose).map_or(-1, |it| it as i32);
    let first_driver = id.first_driver().map(|it| c_string(it.name()));
    let info = lzrs_function_info_t {
        name: id.c_name().as_ptr(),
        since: id
            .slot()
            .map_or(0, |_| ze::ApiVersion::from(id.availability().since()).0),
        first_driver: first_driver
            .as_ref()
            .map_or(std::ptr::null(), |it| it.as_ptr()),
        first_driver_version: id.first_driver().map_or(0, |it| it.driver_version()),
        command: match id.meaning().action() {
            Action::Launch => LZRS_COMMAND_LAUNCH,
            Action::Copy => LZRS_COMMAND_COPY,
            Action::Fill => LZRS_COMMAND_FILL,
            _ => LZRS_COMMAND_OTHER,
        },
        parameter_count: id.params().len() as u32,
        command_list_index: index(Purpose::CommandList),
        kernel_index: index(Purpose::Kernel),
        signal_event_index: index(Purpose::SignalEvent),
    };
    Row(info, first_driver)
}

/// The function with this index, from 0, or NULL after the last. Indices change between releases.
#[unsafe(no_mangle)]
pub extern "C" fn lzrs_function_at(index: u32) -> *const lzrs_function_info_t {
    ROWS.get(index as usize)
        .map_or(std::ptr::null(), |row| &row.0)
}

/// Gives the facts about the function with this name.
///
/// Here and below, a name that this library does not know gives `ZE_RESULT_ERROR_INVALID_FUNCTION_NAME`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lzrs_get_function_info(
    name: *const c_char,
    info: *mut *const lzrs_function_info_t,
) -> ze::Result {
    // SAFETY: the caller's promise.
    boundary("lzrs_get_function_info", || unsafe {
        output(info, "info")?.write(&ROWS[arguments::function(name)?.index()].0);
        Ok(())
    })
}
