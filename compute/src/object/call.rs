//! The steps of a generated method: checking its inputs, and making values of its outputs.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char};
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard};

use level_zero::api::sys::Handle;
use level_zero::{ApiId, CallError, Driver, ze};

use super::{Check, Destroy, Node, Sealed, lock};
use crate::error::{Error, Result};

/// What Intel's driver answers for `QUERY_TRUE` and `QUERY_FALSE`, up to release 26.27.
const EARLY_TRUE: ze::Result = ze::Result(0x7fff_0000);
const EARLY_FALSE: ze::Result = ze::Result(0x7fff_0001);

/// One call of a method.
pub(crate) struct Call<'a> {
    receiver: &'a Arc<Node>,
    function: ApiId,
    /// Whether the method is safe, so that its inputs must be checked.
    is_safe: bool,
    /// The objects that the call has taken, if it creates a child of theirs.
    parents: Option<RefCell<Vec<Arc<Node>>>>,
    _turn: Option<Turn>,
}

/// A held lock, for calls that the spec does not allow from several threads at once.
struct Turn {
    _guard: MutexGuard<'static, ()>,
}

thread_local!(static HAS_TURN: Cell<bool> = const { Cell::new(false) });

impl Turn {
    /// Returns `None` if this thread already holds the lock, as it does in a tracer's hook.
    fn take() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        (!HAS_TURN.replace(true)).then(|| Self {
            _guard: lock(&TURN),
        })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
    }
}

impl<'a> Call<'a> {
    pub(crate) fn safe(receiver: &'a impl Sealed, function: ApiId) -> Self {
        Self {
            receiver: receiver.node(),
            function,
            is_safe: true,
            parents: None,
            _turn: None,
        }
    }

    /// A call of an `unsafe` method, which may take objects of another context.
    pub(crate) fn vouched(receiver: &'a impl Sealed, function: ApiId) -> Self {
        Self {
            is_safe: false,
            ..Self::safe(receiver, function)
        }
    }

    pub(crate) fn creating(self) -> Self {
        Self {
            parents: Some(RefCell::new(vec![self.receiver.clone()])),
            ..self
        }
    }

    pub(crate) fn in_turn(self) -> Self {
        Self {
            _turn: Turn::take(),
            ..self
        }
    }

    pub(crate) fn driver(&self) -> Driver {
        self.receiver.driver()
    }

    fn refuse(&self, parameter: &str, why: impl fmt::Display, help: &str) -> Error {
        let Self {
            receiver, function, ..
        } = self;
        Error::refused(
            format_args!("{receiver}: {function} was not called: `{parameter}` {why}"),
            help,
        )
    }

    pub(crate) fn check(&self, parameter: &str, value: &impl Check) -> Result<()> {
        let help = "start a struct from `Default`; for a chain or a newer value, make the raw call on `driver()`";
        value
            .check()
            .map_err(|why| self.refuse(parameter, why, help))
    }

    pub(crate) fn handle<T: Sealed>(&self, parameter: &str, object: &T) -> Result<T::Raw> {
        self.check_object(parameter, object.node())?;
        Ok(object.node().handle())
    }

    fn check_object(&self, parameter: &str, node: &Arc<Node>) -> Result<()> {
        if node.driver() != self.driver() {
            return Err(self.refuse(
                parameter,
                "is of another driver",
                "pass objects of one driver",
            ));
        }
        if let (true, Some(own), Some(other)) =
            (self.is_safe, self.receiver.context(), node.context())
            && own != other
        {
            return Err(self.refuse(
                parameter,
                "is of another context",
                "pass objects of one context",
            ));
        }
        if let Some(parents) = &self.parents {
            parents.borrow_mut().push(node.clone());
        }
        Ok(())
    }

    pub(crate) fn optional_handle<T: Sealed>(
        &self,
        parameter: &str,
        object: Option<&T>,
    ) -> Result<T::Raw> {
        object.map_or(Ok(Handle::from_raw(null_mut())), |object| {
            self.handle(parameter, object)
        })
    }

    pub(crate) fn handles<T: Sealed>(
        &self,
        parameter: &str,
        objects: &[&T],
    ) -> Result<Vec<T::Raw>> {
        objects
            .iter()
            .map(|object| self.handle(parameter, *object))
            .collect()
    }

    /// The bytes of a C string.
    pub(crate) fn text(&self, parameter: &str, text: &str) -> Result<Vec<u8>> {
        if text.contains('\0') {
            return Err(self.refuse(parameter, "has a NUL", "remove the NUL"));
        }
        Ok([text.as_bytes(), b"\0"].concat())
    }

    #[allow(dead_code, reason = "a release need not have an optional string")]
    pub(crate) fn optional_text(&self, parameter: &str, text: Option<&str>) -> Result<Vec<u8>> {
        text.map_or(Ok(Vec::new()), |text| self.text(parameter, text))
    }

    /// The one length of the slices that `parameter` counts.
    pub(crate) fn length<N: TryFrom<usize>>(
        &self,
        parameter: &str,
        lengths: &[usize],
    ) -> Result<N> {
        if lengths.iter().any(|&length| length != lengths[0]) {
            let why = format!("counts slices of the lengths {lengths:?}");
            return Err(self.refuse(parameter, why, "pass slices of one length"));
        }
        let too_long = |_| {
            self.refuse(
                parameter,
                format_args!("cannot hold {}", lengths[0]),
                "pass fewer elements",
            )
        };
        N::try_from(lengths[0]).map_err(too_long)
    }

    pub(crate) fn succeeded<V>(&self, result: Result<V, CallError>) -> Result<V> {
        result.map_err(|error| Error::failed(error, self.receiver))
    }

    pub(crate) fn is_ready(&self, result: Result<(), CallError>) -> Result<bool> {
        match result {
            Err(error) if error.status() == ze::Result::NOT_READY => Ok(false),
            result => self.succeeded(result).map(|()| true),
        }
    }

    pub(crate) fn is_true(&self, result: Result<(), CallError>) -> Result<bool> {
        match result.map_err(CallError::status) {
            Err(ze::Result::QUERY_TRUE | EARLY_TRUE) => Ok(true),
            Err(ze::Result::QUERY_FALSE | EARLY_FALSE) => Ok(false),
            _ => self.succeeded(result).map(|()| true),
        }
    }

    /// Any result but an error.
    pub(crate) fn answer(&self, result: Result<(), CallError>) -> Result<ze::Result> {
        match result.map_err(CallError::status) {
            Err(status) if status == ze::Result::NOT_READY || !status.is_failure() => Ok(status),
            _ => self.succeeded(result).map(|()| ze::Result::SUCCESS),
        }
    }

    /// An object that is the driver's own. Unless it is permanent, it keeps the receiver alive.
    ///
    /// # Safety
    ///
    /// The call must have given the handle, and `T` must be `Sync`.
    pub(crate) unsafe fn found<T: Sealed>(&self, handle: T::Raw, is_permanent: bool) -> Option<T> {
        if handle.as_raw().is_null() {
            return None;
        }
        let parents = if is_permanent {
            Vec::new()
        } else {
            vec![self.receiver.clone()]
        };
        // SAFETY: the caller's promise.
        Some(unsafe { Node::object(self.driver(), handle, None, parents) })
    }

    /// # Safety
    ///
    /// As for [`found`](Self::found), for each handle.
    pub(crate) unsafe fn all_found<T: Sealed>(
        &self,
        handles: Vec<T::Raw>,
        is_permanent: bool,
    ) -> Vec<T> {
        // SAFETY: the caller's promise.
        let found = |handle| unsafe { self.found(handle, is_permanent) };
        handles.into_iter().filter_map(found).collect()
    }

    /// # Safety
    ///
    /// The call must have created the handle, for `destroy` to destroy.
    pub(crate) unsafe fn created<T: Sealed>(&self, handle: T::Raw, destroy: Destroy) -> Result<T> {
        if handle.as_raw().is_null() {
            let message = format!("{}: {} gave no {}", self.receiver, self.function, T::CLASS);
            return Err(Error::refused(
                message,
                "this driver does not implement the function; update it",
            ));
        }
        let parents = self
            .parents
            .as_ref()
            .map(|parents| parents.borrow().clone());
        // SAFETY: the caller's promise, and nothing else has the new handle.
        Ok(unsafe {
            Node::object(
                self.driver(),
                handle,
                Some(destroy),
                parents.unwrap_or_default(),
            )
        })
    }

    /// # Safety
    ///
    /// As for [`created`](Self::created), for each handle.
    pub(crate) unsafe fn all_created<T: Sealed>(
        &self,
        handles: Vec<T::Raw>,
        destroy: Destroy,
    ) -> Vec<T> {
        // SAFETY: the caller's promise.
        let created = |handle| unsafe { self.created(handle, destroy) }.ok();
        handles.into_iter().filter_map(created).collect()
    }
}

/// The address of the first element, or null if there is none.
pub(crate) fn array<T, P>(elements: &mut [T]) -> *mut P {
    if elements.is_empty() {
        null_mut()
    } else {
        elements.as_mut_ptr().cast()
    }
}

/// As [`array`], for elements that the driver only reads.
pub(crate) fn const_array<T, P>(elements: &[T]) -> *const P {
    if elements.is_empty() {
        null_mut()
    } else {
        elements.as_ptr().cast()
    }
}

/// A copy of a driver's string. Null gives an empty one.
///
/// # Safety
///
/// `text` must be null, or a C string.
pub(crate) unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}
