//! What all handles, enums, flag sets and structs have in common.

#![allow(unused_macros, reason = "a release need not use every kind")]

macro_rules! handle {
    ($(#[$attr:meta])* pub struct $name:ident;) => {
        $(#[$attr])*
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
        pub struct $name(pub *mut c_void);

        // SAFETY: a handle is only a name. Every use of it is an unsafe call.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}

        impl $name {
            /// No object.
            pub const NULL: Self = Self(::core::ptr::null_mut());

            /// Whether it names no object.
            #[inline]
            pub const fn is_null(self) -> bool {
                self.0.is_null()
            }
        }

        impl $crate::Handle for $name {
            #[inline]
            fn as_raw(self) -> *mut c_void {
                self.0
            }

            #[inline]
            fn from_raw(raw: *mut c_void) -> Self {
                Self(raw)
            }
        }

        impl ::core::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Pointer::fmt(&self.0, f)
            }
        }
    };
}

macro_rules! newtype {
    ($print:ident $(#[$attr:meta])* $name:ident $($(#[$doc:meta])* $constant:ident = $value:literal)*) => {
        $(#[$attr])*
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
        pub struct $name(pub u32);

        impl $name {
            $($(#[$doc])* pub const $constant: Self = Self($value);)*
        }

        impl $crate::named::Named for $name {
            const NAMES: $crate::named::Names = &[$(($value, stringify!($constant))),*];
        }

        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                $crate::named::$print(<Self as $crate::named::Named>::NAMES, self.0, f)
            }
        }

        impl ::core::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Display::fmt(self, f)
            }
        }
    };
}

macro_rules! open_enum {
    ($(#[$attr:meta])* pub enum $name:ident { $($(#[$doc:meta])* $constant:ident = $value:literal,)* }) => {
        newtype!(print_enum $(#[$attr])* $name $($(#[$doc])* $constant = $value)*);

        impl $name {
            /// The name of the value, unless it is one that this release does not know.
            pub fn name(self) -> Option<&'static str> {
                $crate::named::name(<Self as $crate::named::Named>::NAMES, self.0)
            }
        }
    };
}

macro_rules! flags {
    ($(#[$attr:meta])* pub enum $name:ident { $($(#[$doc:meta])* $constant:ident = $value:literal,)* }) => {
        newtype!(print_flags $(#[$attr])* $name $($(#[$doc])* $constant = $value)*);

        impl $name {
            /// No flag.
            #[inline]
            pub const fn empty() -> Self {
                Self(0)
            }

            /// Whether no flag is set.
            #[inline]
            pub const fn is_empty(self) -> bool {
                self.0 == 0
            }

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any flag of `other` is set.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }

        operator!($name BitOr bitor BitOrAssign bitor_assign |);
        operator!($name BitAnd bitand BitAndAssign bitand_assign &);

        impl ::core::ops::Not for $name {
            type Output = Self;

            #[inline]
            fn not(self) -> Self {
                Self(!self.0)
            }
        }
    };
}

macro_rules! operator {
    ($name:ident $trait:ident $method:ident $assign_trait:ident $assign:ident $op:tt) => {
        impl ::core::ops::$trait for $name {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self(self.0 $op other.0)
            }
        }

        impl ::core::ops::$assign_trait for $name {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = *self $op other;
            }
        }
    };
}

/// A struct with these members set, and all others zero.
macro_rules! zeroed {
    ($name:path $(, $member:ident: $value:expr)*) => {{
        #[allow(unused_mut)]
        // SAFETY: the structs hold integers, floats, raw pointers and optional function pointers,
        // for all of which zero is a value.
        let mut value: $name = unsafe { ::core::mem::zeroed() };
        $(value.$member = $value;)*
        value
    }};
}

macro_rules! default {
    ($name:ident $(, $member:ident: $value:expr)*) => {
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                zeroed!($name $(, $member: $value)*)
            }
        }
    };
}

macro_rules! opaque_debug {
    ($name:ident) => {
        impl ::core::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

macro_rules! chainable {
    ($name:ident $(, extends $base:ty)*) => {
        // SAFETY: the generator says this only of structs that start with `stype` and `pNext`.
        unsafe impl $crate::chain::Sealed for $name {}
        impl $crate::Chainable for $name {}
        $(impl $crate::Extends<$base> for $name {})*

        impl $name {
            /// Puts `next` at the head of the `pNext` chain, in place of any chain of its own.
            ///
            /// The chain holds raw pointers: `next` must not move until the call that reads it.
            /// Pushing a struct that is already further down the chain makes the chain a loop.
            #[inline]
            pub fn push_next<T: $crate::Extends<Self>>(&mut self, next: &mut T) -> &mut Self {
                $crate::chain::push(self, next);
                self
            }

            /// As [`push_next`](Self::push_next), for a struct that is not known to extend this one.
            ///
            /// # Safety
            ///
            /// Every driver that sees the chain must understand `next` there, or ignore it.
            #[inline]
            pub unsafe fn push_next_unchecked<T: $crate::Chainable>(&mut self, next: &mut T) -> &mut Self {
                $crate::chain::push(self, next);
                self
            }
        }
    };
}
