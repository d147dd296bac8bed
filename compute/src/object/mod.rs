//! What the generated types have in common: the life of an object, and the steps of a call.

mod call;
mod check;
mod list;
mod macros;
mod node;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use level_zero::api::sys::{Chainable, Handle};

pub(crate) use call::{Call, array, const_array, string};
pub(crate) use check::{Check, check_chainable};
pub(crate) use list::List;
pub(crate) use macros::{checks, destroyed_by, destroyers, extensions, object};
pub(crate) use node::{Destroy, Node};

/// Any of the generated types, as the parent of an object that is made from a raw handle.
pub trait Object: Sealed {}

/// A struct that can be chained to a query with no `unsafe`, because the driver only fills it.
pub trait Extension: Chainable + OnlyFilled {}

/// Keeps [`Extension`] to the generated structs.
pub trait OnlyFilled {}

/// Keeps [`Object`] to the generated types.
pub trait Sealed: Sized {
    /// Its handle's type.
    #[doc(hidden)]
    type Raw: Handle + 'static;

    /// Its name in errors.
    #[doc(hidden)]
    const CLASS: &'static str;

    #[doc(hidden)]
    fn node(&self) -> &Arc<Node>;

    /// # Safety
    ///
    /// The node must be of this class. Unless the class is `Sync`, no other object may wrap the node.
    #[doc(hidden)]
    unsafe fn wrap(node: Arc<Node>) -> Self;
}

/// Locks a mutex whose data no panic can leave half changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
