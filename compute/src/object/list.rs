//! An array that a first call counts, and a second call fills.

use std::ffi::c_char;

use level_zero::{CallError, ze};

use super::{array, string};

/// How often a list is counted anew because it grew between the two calls, as that of processes may.
const RECOUNTS: u8 = 4;

/// Its count is zero while it has no items, and is otherwise their number before each call.
pub(crate) struct List<T, N> {
    items: Vec<T>,
    count: N,
    recounts: u8,
}

impl<T: Default + Clone, N: Copy + Default + TryInto<usize> + TryFrom<usize>> List<T, N> {
    pub(crate) fn new() -> Self {
        Self {
            items: Vec::new(),
            count: N::default(),
            recounts: 0,
        }
    }

    pub(crate) fn count(&mut self) -> *mut N {
        // The call that filled another list of the same function may have raised it.
        self.count = N::try_from(self.items.len()).unwrap_or_default();
        &raw mut self.count
    }

    pub(crate) fn items<P>(&mut self) -> *mut P {
        array(&mut self.items)
    }

    /// Prepares for another call, if the one that gave `result` calls for it.
    pub(crate) fn make_room<V>(&mut self, result: &Result<V, CallError>) -> bool {
        let status = result.as_ref().err().map(|error| error.status());
        if status == Some(ze::Result::ERROR_INVALID_SIZE)
            && !self.items.is_empty()
            && self.recounts < RECOUNTS
        {
            self.recounts += 1;
            self.items.clear();
            return true;
        }
        if status.is_some_and(ze::Result::is_failure) {
            self.items.clear();
            return false;
        }
        if !self.items.is_empty() {
            return false;
        }
        self.items = vec![T::default(); self.count.try_into().unwrap_or(0)];
        !self.items.is_empty()
    }

    pub(crate) fn into_vec(mut self) -> Vec<T> {
        self.items.truncate(self.count.try_into().unwrap_or(0));
        self.items
    }
}

impl<N: Copy + Default + TryInto<usize> + TryFrom<usize>> List<u8, N> {
    /// The text up to its NUL, if it has one.
    pub(crate) fn into_text(self) -> String {
        let bytes = self.into_vec();
        let text = bytes.split(|&byte| byte == 0).next();
        String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
    }
}

impl<N: Copy + Default + TryInto<usize> + TryFrom<usize>> List<*const c_char, N> {
    /// # Safety
    ///
    /// As for [`string`], for each item.
    pub(crate) unsafe fn into_strings(self) -> Vec<String> {
        // SAFETY: the caller's promise.
        self.into_vec()
            .into_iter()
            .map(|item| unsafe { string(item) })
            .collect()
    }
}
