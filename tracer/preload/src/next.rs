//! Reaching a function of the C library that this library has taken the place of.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// The function that the program would have called. `F` is its type.
pub(crate) struct Next<F> {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    function: PhantomData<F>,
}

impl<F> Next<F> {
    /// # Safety
    ///
    /// `F` must be the type of a pointer to the function with this name.
    pub(crate) const unsafe fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicPtr::new(std::ptr::null_mut()),
            function: PhantomData,
        }
    }

    pub(crate) fn get(&self) -> Option<F> {
        const { assert!(size_of::<Option<F>>() == size_of::<*mut c_void>()) };
        // SAFETY: the name is a string, and `new` was promised the type.
        unsafe {
            if self.address.load(Relaxed).is_null() {
                let address = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
                self.address.store(address, Relaxed);
            }
            std::mem::transmute_copy(&self.address.load(Relaxed))
        }
    }

    /// If [`get`](Self::get) has found the symbol's version `old`, it gives `new` from now on.
    #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
    pub(crate) fn prefer_version(&self, old: &CStr, new: &CStr) {
        // SAFETY: both are strings.
        let find = |version: &CStr| unsafe {
            libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), version.as_ptr())
        };
        let _ = (self.address).compare_exchange(find(old), find(new), Relaxed, Relaxed);
    }
}
