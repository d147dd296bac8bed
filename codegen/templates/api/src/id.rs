//! The facts about each function.

use core::ffi::CStr;
use core::fmt;

use crate::tables::dispatch::TableId;
use crate::tables::functions::{FUNCTIONS, NAMES};
use crate::{ApiId, Availability, DriverRelease, Function, Hooks, Offer, RawFn, Table, Visitor};

/// A part of the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Namespace {
    /// The core API.
    Ze,
    /// Tools: metrics, debugging and tracing.
    Zet,
    /// System management.
    Zes,
    /// The runtime API.
    Zer,
    /// Functions of Intel's GPU driver that the spec lacks. They exist only by name.
    Zex,
}

impl ApiId {
    /// How many functions there are: those of the spec, and Intel's that are fetched by name.
    pub const COUNT: usize = Self::ALL.len();

    /// The function with this C name.
    pub fn from_name(name: &str) -> Option<Self> {
        let index = Self::ALL.binary_search_by(|id| id.name().cmp(name)).ok()?;
        Some(Self::ALL[index])
    }

    /// Its place in [`ALL`](Self::ALL). That changes with the spec, so store names, not indices.
    #[inline]
    pub const fn index(self) -> usize {
        self as usize
    }

    /// The C name.
    pub const fn name(self) -> &'static str {
        let name = NAMES[self.index()];
        name.split_at(name.len() - 1).0
    }

    /// The C name, for `dlsym` and for lookup by name.
    pub const fn c_name(self) -> &'static CStr {
        // SAFETY: each name is an identifier followed by one NUL.
        unsafe { CStr::from_bytes_with_nul_unchecked(NAMES[self.index()].as_bytes()) }
    }

    /// The part of the API that it belongs to.
    pub const fn namespace(self) -> Namespace {
        self.row().namespace
    }

    /// Its versions and its extension. A `zex` function has no version, and says 1.0.
    pub const fn availability(self) -> Availability {
        self.row().availability
    }

    /// Its dispatch table, and its slot there, from 0. A `zex` function has none.
    pub fn slot(self) -> Option<(Table, usize)> {
        self.row()
            .slot
            .map(|(table, slot)| (Table(table), slot.into()))
    }

    /// The loader's function that registers a `zelTracer` callback for it, if there is one.
    pub const fn zel_register(self) -> Option<&'static CStr> {
        self.row().zel
    }

    /// Its place in `ze_callbacks_t`, counted in pointers. Only these reach `zetTracerExp`.
    pub fn callback_slot(self) -> Option<usize> {
        self.row().zet.map(usize::from)
    }

    /// The releases of Intel's GPU driver that offer it under its own name.
    pub const fn offers(self) -> &'static [Offer] {
        self.row().offers
    }

    /// The first release of Intel's GPU driver that offers it under its own name.
    pub fn first_driver(self) -> Option<DriverRelease> {
        self.offers().iter().map(|offer| offer.first).min()
    }

    /// The function of the spec that this `zex` function stands in for. Both have the same parameters.
    pub const fn alias_of(self) -> Option<Self> {
        self.row().alias_of
    }

    /// The `zex` functions that stand in for it on some drivers.
    pub fn aliases(self) -> impl Iterator<Item = Self> + Clone {
        Self::ALL
            .iter()
            .copied()
            .filter(move |id| id.alias_of() == Some(self))
    }

    /// Its [`Function::wrapper`], with the type erased.
    pub fn wrapper<H: Hooks>(self) -> RawFn {
        struct Wrapper<H>(core::marker::PhantomData<H>);
        impl<H: Hooks> Visitor for Wrapper<H> {
            type Output = RawFn;
            fn visit<F: Function>(self) -> RawFn {
                F::erase(F::wrapper::<H>())
            }
        }
        self.visit(Wrapper::<H>(core::marker::PhantomData))
    }

    const fn row(self) -> &'static FunctionRow {
        &FUNCTIONS[self.index()]
    }
}

impl fmt::Display for ApiId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for ApiId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) struct FunctionRow {
    namespace: Namespace,
    availability: Availability,
    slot: Option<(TableId, u16)>,
    zel: Option<&'static CStr>,
    zet: Option<u16>,
    offers: &'static [Offer],
    alias_of: Option<ApiId>,
}

#[allow(dead_code, reason = "a release need not use each")]
impl FunctionRow {
    pub(crate) const fn new(namespace: Namespace, availability: Availability) -> Self {
        Self {
            namespace,
            availability,
            slot: None,
            zel: None,
            zet: None,
            offers: &[],
            alias_of: None,
        }
    }

    pub(crate) const fn slot(self, table: TableId, slot: u16) -> Self {
        Self {
            slot: Some((table, slot)),
            ..self
        }
    }

    pub(crate) const fn zel(self, register: &'static CStr) -> Self {
        Self {
            zel: Some(register),
            ..self
        }
    }

    pub(crate) const fn zet(self, slot: u16) -> Self {
        Self {
            zet: Some(slot),
            ..self
        }
    }

    pub(crate) const fn offers(self, offers: &'static [Offer]) -> Self {
        Self { offers, ..self }
    }

    pub(crate) const fn alias_of(self, function: ApiId) -> Self {
        Self {
            alias_of: Some(function),
            ..self
        }
    }
}
