//! One object of a driver, whatever its class.
//!
//! A node is shared by the value that the program holds, and by the nodes of its children. So a
//! parent is destroyed after its last child, in whichever order the program drops them.

use std::any::TypeId;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use level_zero::api::sys::Handle;
use level_zero::{CallError, Driver, ze};

use super::Sealed;

/// Destroys a handle, which is in this context if it is in any.
pub(crate) type Destroy =
    unsafe fn(Driver, ze::ContextHandle, *mut c_void) -> Result<(), CallError>;

/// A handle that is valid for as long as the node lives.
pub struct Node {
    driver: Driver,
    class: &'static str,
    handle: *mut c_void,
    /// Null if the object is in no context, or if that is not known.
    context: ze::ContextHandle,
    destroy: Option<Destroy>,
    parents: Vec<Arc<Node>>,
}

// SAFETY: the spec ties no object to a thread. A shared node gives only the handle's value, and
// the type around the node is `Sync` only if the spec lets threads use the handle at once.
unsafe impl Send for Node {}
// SAFETY: as for `Send`.
unsafe impl Sync for Node {}

impl Node {
    /// Makes an object, which is in the context of its first parent that has one.
    ///
    /// # Safety
    ///
    /// The handle must be the driver's, and stay valid while the parents live, until `destroy` is called
    /// with it. If `T` is not `Sync`, no other thread may use the handle while the object is in a call.
    pub(crate) unsafe fn object<T: Sealed>(
        driver: Driver,
        handle: T::Raw,
        destroy: Option<Destroy>,
        parents: Vec<Arc<Self>>,
    ) -> T {
        let context = match TypeId::of::<T::Raw>() == TypeId::of::<ze::ContextHandle>() {
            true => Some(ze::ContextHandle(handle.as_raw())),
            false => parents.iter().find_map(|parent| parent.context()),
        };
        let (class, handle, context) = (T::CLASS, handle.as_raw(), context.unwrap_or_default());
        // SAFETY: the node is new, and of this class.
        unsafe {
            T::wrap(Arc::new(Self {
                driver,
                class,
                handle,
                context,
                destroy,
                parents,
            }))
        }
    }

    #[inline]
    pub(crate) fn driver(&self) -> Driver {
        self.driver
    }

    #[inline]
    pub(crate) fn handle<H: Handle>(&self) -> H {
        H::from_raw(self.handle)
    }

    pub(super) fn context(&self) -> Option<ze::ContextHandle> {
        Some(self.context).filter(|context| !context.is_null())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let Some(destroy) = self.destroy else { return };
        // SAFETY: the promise of whoever made the node. Each child and each other owner is gone.
        if unsafe { destroy(self.driver, self.context, self.handle) }.is_err() {
            // The object may still exist, so its parents must too.
            std::mem::forget(std::mem::take(&mut self.parents));
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:p}", self.class, self.handle)
    }
}
