//! What all functions have in common, and the syntax of the tables.

#![allow(unused_macros, reason = "a release need not use every kind")]

/// A function's type, its wrapper and its method.
macro_rules! function {
    (
        $(#[$attr:meta])*
        impl Function for $name:ident {
            const ID: ApiId = $id:path;
            type Pfn = $pfn:ty;
            type Params = $params:ty;
            fn $method:ident $args:tt -> ze::Result;
        }
    ) => {
        function!(@ $(#[$attr])* $name $id, $pfn, $params, Code, $method $args $crate::sys::ze::Result, ());
    };
    (
        $(#[$attr:meta])*
        impl Function for $name:ident {
            const ID: ApiId = $id:path;
            const RETURNS: Returns = $returns:ident $(($sentinel:expr))?;
            type Pfn = $pfn:ty;
            type Params = $params:ty;
            fn $method:ident $args:tt -> $output:ty;
        }
    ) => {
        function!(@ $(#[$attr])* $name $id, $pfn, $params, $returns $(($sentinel))?, $method $args $output, $output);
    };
    (
        @ $(#[$attr:meta])* $name:ident $id:path, $pfn:ty, $params:ty, $returns:ident $(($sentinel:expr))?,
        $method:ident ($($arg:ident: $ty:ty),* $(,)?) $output:ty, $value:ty
    ) => {
        $(#[$attr])*
        #[repr(C)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub struct $name {
            $(pub $arg: $crate::Arg<$ty>,)*
        }

        impl $crate::function::Sealed for $name {
            const RETURNS: $crate::function::Returns = $crate::function::Returns::$returns $(($sentinel))?;
        }

        impl $crate::Function for $name {
            const ID: ApiId = $id;
            type Pfn = $pfn;
            type Params = $params;
            type Output = $output;

            #[inline]
            fn wrapper<H: $crate::Hooks>() -> $pfn {
                unsafe extern "C" fn wrapper<H: $crate::Hooks>($($arg: $ty),*) -> $output {
                    let next = match H::bypass($id) {
                        Some(next) => <$name as $crate::Function>::restore(next),
                        None => hooked::<H>,
                    };
                    // SAFETY: the caller's arguments go on to a function that implements this one.
                    unsafe { next($($arg),*) }
                }

                // Apart, so that the bypass needs no stack frame.
                #[inline(never)]
                unsafe extern "C" fn hooked<H: $crate::Hooks>($(mut $arg: $ty),*) -> $output {
                    // SAFETY: the caller vouches for the arguments, which outlive the struct.
                    unsafe { $crate::call::hooked::<H, _>($name { $($arg: $crate::Arg(&raw mut $arg)),* }) }
                }

                wrapper::<H>
            }

            #[inline]
            unsafe fn invoke(&self, target: $pfn) -> $output {
                // SAFETY: the caller's promise.
                unsafe { target($(self.$arg.get()),*) }
            }
        }

        impl<D: $crate::Dispatch> $crate::Methods<D> {
            $(#[$attr])*
            ///
            /// # Safety
            ///
            /// The arguments must meet the spec's rules, and handles must be this driver's.
            #[inline]
            pub unsafe fn $method(&self, $($arg: $ty),*) -> ::core::result::Result<$value, D::Error> {
                #[inline(never)]
                unsafe fn routed<D: $crate::Dispatch>(
                    methods: &$crate::Methods<D>,
                    $(mut $arg: $ty),*
                ) -> ::core::result::Result<$value, D::Error> {
                    // SAFETY: the caller vouches for the arguments, which outlive the struct.
                    unsafe { methods.routed($name { $($arg: $crate::Arg(&raw mut $arg)),* }) }
                }

                // SAFETY: the caller vouches for the arguments, and `Dispatch` for the function.
                unsafe {
                    match self.0.direct($id) {
                        Some(direct) => self.returned::<$name, _>(<$name as $crate::Function>::restore(direct)($($arg),*)),
                        None => routed(self, $($arg),*),
                    }
                }
            }
        }
    };
}

macro_rules! meanings {
    ($($id:ident $action:ident $(, $method:ident $args:tt)*;)*) => {
        pub(crate) static MEANINGS: [$crate::meaning::MeaningRow; ApiId::COUNT] =
            [$($crate::meaning::MeaningRow::new(ApiId::$id, $crate::Action::$action)$(.$method $args)*),*];
    };
}

macro_rules! functions {
    ($($id:ident $namespace:ident $function:path, $availability:expr $(, $method:ident $args:tt)*;)*) => {
        /// A function of the API, by its C name.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(missing_docs)]
        #[non_exhaustive]
        pub enum ApiId {
            $($id,)*
        }

        impl ApiId {
            /// Every function, sorted by name.
            pub const ALL: &[Self] = &[$(Self::$id),*];

            /// Runs generic code with this function's type.
            pub fn visit<V: $crate::Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $(Self::$id => visitor.visit::<$function>(),)*
                }
            }
        }

        pub(crate) static NAMES: &[&str] = &[$(concat!(stringify!($id), "\0")),*];

        pub(crate) static FUNCTIONS: &[$crate::id::FunctionRow] = &[
            $($crate::id::FunctionRow::new($crate::Namespace::$namespace, $availability)$(.$method $args)*),*
        ];
    };
}

macro_rules! offers {
    ($($route:ident $first:ident $last:ident),*) => {
        &[$($crate::Offer {
            route: $crate::OfferRoute::$route,
            first: $crate::tables::drivers::$first,
            last: $crate::tables::drivers::$last,
        }),*]
    };
}

macro_rules! releases {
    ($($constant:ident = $index:literal $name:literal $driver_version:literal ($major:literal, $minor:literal) $zet_tracer:literal;)*) => {
        $(pub(crate) const $constant: $crate::DriverRelease = $crate::DriverRelease($index);)*
        pub(crate) const NEWEST: $crate::DriverRelease = $crate::DriverRelease::NEWEST;

        pub(crate) const RELEASES: &[$crate::drivers::ReleaseRow] = &[$($crate::drivers::ReleaseRow {
            name: $name,
            driver_version: $driver_version,
            api_version: $crate::Version::new($major, $minor),
            zet_tracer: $zet_tracer,
        }),*];
    };
}

macro_rules! extensions {
    ($($id:ident $name:literal $availability:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum ExtensionId {
            $($id,)*
        }

        pub(crate) static EXTENSIONS: &[$crate::availability::ExtensionRow] = &[
            $($crate::availability::ExtensionRow { id: ExtensionId::$id, name: $name, availability: $availability }),*
        ];
    };
}

macro_rules! replacements {
    ($($id:ident $target:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum ReplacementId {
            $($id,)*
        }

        pub(crate) static REPLACEMENTS: &[&str] = &[$($target),*];
    };
}

macro_rules! dispatch_tables {
    ($($id:ident $getter:literal { $($function:ident)* })*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum TableId {
            $($id,)*
        }

        pub(crate) static TABLES: &[$crate::getters::TableRow] = &[$($crate::getters::TableRow {
            id: TableId::$id,
            name: stringify!($id),
            getter: $getter,
            functions: &[$($crate::ApiId::$function),*],
        }),*];
    };
}

macro_rules! types {
    ($($id:ident)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum TypeId {
            $($id,)*
        }

        pub(crate) static TYPE_IDS: &[TypeId] = &[$(TypeId::$id),*];
        pub(crate) static TYPES: &[TypeRow] = &[$($id),*];
    };
}

macro_rules! structure_types {
    ($($kind:ident $value:literal $structure:ident;)*) => {
        pub(crate) static STRUCTURE_TYPES: &[(TypeId, u32, TypeId)] = &[$((TypeId::$kind, $value, TypeId::$structure)),*];
    };
}

macro_rules! signatures {
    ($($id:ident)*) => {
        pub(crate) static SIGNATURES: &[SignatureRow] = &[$($id),*];
    };
}

// The names of a type and of its parts share one string. A pointer for each would double the size.

macro_rules! scalar {
    ($id:ident $kind:ident $rust:ty, $availability:expr) => {
        pub(crate) const $id: TypeRow =
            TypeRow::new::<$rust>(stringify!($id), Kind::$kind, $availability);
    };
}

macro_rules! enumeration {
    ($id:ident $kind:ident, $availability:expr; $($name:ident $value:literal $($own:expr)?;)*) => {
        pub(crate) const $id: TypeRow = TypeRow::new::<u32>(
            concat!(stringify!($id) $(, " ", stringify!($name))*),
            Kind::$kind,
            $availability,
        )
        .enumerators(&[$(EnumeratorRow::new($value)$(.available($own))?),*]);
    };
}

macro_rules! fields {
    ($rust:ty; $($member:ident $ty:ident $(, $method:ident $args:tt)*;)*) => {
        &[$(FieldRow::new(::core::mem::offset_of!($rust, $member), TypeId::$ty)$(.$method $args)*),*]
    };
}

macro_rules! structure {
    ($id:ident $kind:ident $rust:ty, $availability:expr; $($name:literal $member:ident $ty:ident $(, $method:ident $args:tt)*;)*) => {
        pub(crate) const $id: TypeRow = TypeRow::new::<$rust>(
            concat!(stringify!($id) $(, " ", $name)*),
            Kind::$kind,
            $availability,
        )
        .fields(fields!($rust; $($member $ty $(, $method $args)*;)*));
    };
}

macro_rules! signature {
    ($id:ident $rust:ty, $returns:ident; $($name:literal $member:ident $ty:ident $(, $method:ident $args:tt)*;)*) => {
        pub(crate) const $id: SignatureRow = SignatureRow {
            names: concat!("" $(, " ", $name)*),
            returns: TypeId::$returns,
            params: fields!($rust; $($member $ty $(, $method $args)*;)*),
        };
    };
}
