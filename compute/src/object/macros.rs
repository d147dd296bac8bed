//! The items that the generated files declare.

/// A type for a handle. Threads may use a `Shared` one at once, and must take turns with an `Exclusive` one.
macro_rules! object {
    ($(#[$attr:meta])* pub struct $name:ident($raw:ty, Shared);) => {
        object!(@ $(#[$attr])* #[derive(Clone)] $name, $raw, ());
    };
    ($(#[$attr:meta])* pub struct $name:ident($raw:ty, Exclusive);) => {
        object!(@ $(#[$attr])* $name, $raw, ::std::cell::Cell<()>);
    };
    (@ $(#[$attr:meta])* $name:ident, $raw:ty, $sharing:ty) => {
        $(#[$attr])*
        pub struct $name(::std::sync::Arc<$crate::object::Node>, ::std::marker::PhantomData<$sharing>);

        impl $crate::object::Object for $name {}

        impl $crate::object::Sealed for $name {
            type Raw = $raw;
            const CLASS: &'static str = stringify!($name);

            #[inline]
            fn node(&self) -> &::std::sync::Arc<$crate::object::Node> {
                &self.0
            }

            unsafe fn wrap(node: ::std::sync::Arc<$crate::object::Node>) -> Self {
                Self(node, ::std::marker::PhantomData)
            }
        }

        impl ::std::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::std::fmt::Display::fmt(&self.0, f)
            }
        }

        impl $name {
            /// Its handle, for raw calls and for other libraries.
            #[inline]
            pub fn as_raw(&self) -> $raw {
                self.0.handle()
            }

            /// The driver that its calls go through.
            #[inline]
            pub fn driver(&self) -> ::level_zero::Driver {
                self.0.driver()
            }

            /// An object for a handle that stays its owner's. It keeps `parent` alive, and destroys nothing.
            ///
            /// # Safety
            ///
            /// `parent` must be the object that the handle was created on or listed by, or for a device its driver.
            /// The handle must stay valid while this object or a child lives, and its owner's calls must not
            /// conflict with theirs: a type that is not `Sync` is for one thread at a time.
            /// A context that was created for some devices must be used only with those.
            pub unsafe fn borrow_raw(parent: &impl $crate::object::Object, handle: $raw) -> Self {
                let parent = $crate::object::Sealed::node(parent);
                // SAFETY: the caller's promise.
                unsafe { $crate::object::Node::object(parent.driver(), handle, None, vec![parent.clone()]) }
            }
        }
    };
}

macro_rules! destroyed_by {
    ($name:ident, $raw:ty, $destroy:path) => {
        impl $name {
            /// Takes over a handle, and destroys it on drop. It keeps `parent` alive until then.
            ///
            /// # Safety
            ///
            /// The handle must be valid, the caller's to destroy, and not opened from an IPC handle.
            /// `parent` must be the object that it was created on. Work that uses it must finish before the drop.
            /// After `into_raw`, no clone or child of the earlier object may outlive the new object.
            pub unsafe fn from_raw(parent: &impl $crate::object::Object, handle: $raw) -> Self {
                let parent = $crate::object::Sealed::node(parent);
                // SAFETY: the caller's promise.
                unsafe {
                    $crate::object::Node::object(
                        parent.driver(),
                        handle,
                        Some($destroy),
                        vec![parent.clone()],
                    )
                }
            }

            /// Gives up the handle. From now on this crate destroys neither the handle nor its parents.
            pub fn into_raw(self) -> $raw {
                ::std::mem::ManuallyDrop::new(self).as_raw()
            }
        }
    };
}

macro_rules! destroyers {
    ($($function:ident $method:ident $(in $context:ident)?;)*) => {$(
        #[doc = concat!("# Safety\n\nAs for `", stringify!($function), "`.")]
        pub(super) unsafe fn $method(
            driver: ::level_zero::Driver,
            _context: ze::ContextHandle,
            handle: *mut c_void,
        ) -> Result<(), ::level_zero::CallError> {
            $(let $context = _context;)?
            // SAFETY: the caller's promise.
            unsafe { driver.$method($($context,)? ::level_zero::api::sys::Handle::from_raw(handle)) }.map(drop)
        }
    )*};
}

/// The check of each enum, and of each struct with the members that have checks of their own.
macro_rules! checks {
    ($($kind:ident $name:path { $($member:ident)* })*) => {$(
        impl $crate::object::Check for $name {
            fn check(&self) -> Result<(), String> {
                checks!(@$kind self);
                $($crate::object::Check::check(&self.$member).map_err(|why| format!("has a `{}` that {why}", stringify!($member)))?;)*
                Ok(())
            }
        }
    )*};
    (@struct $this:ident) => {};
    (@chainable $this:ident) => {
        $crate::object::check_chainable($this.stype.0, Self::default().stype.0, $this.p_next.is_null())?
    };
    // Zero is what `Default` gives, whether or not the enum names it.
    (@enum $this:ident) => {
        if $this.0 != 0 && $this.name().is_none() {
            return Err(format!("is {}, which the spec does not define", $this.0));
        }
    };
}

macro_rules! extensions {
    ($($name:path;)*) => {$(
        impl $crate::object::OnlyFilled for $name {}
        impl $crate::object::Extension for $name {}
    )*};
}

pub(crate) use {checks, destroyed_by, destroyers, extensions, object};
