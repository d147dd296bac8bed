//! Reading the arguments of any call, through the descriptor tables.
//!
//! [`Call`] prints itself. To encode one, or to print it another way, [walk](Call::walk) it.

mod append;
mod memory;
mod outputs;
mod print;
mod walk;

use std::ptr::NonNull;

use level_zero_api::describe::{Count, Field, Shape};

pub use append::Append;
pub use outputs::Outputs;
pub use walk::{Limits, Token};

use level_zero_api::{self as api, ApiId};

/// Whose handles the arguments of a call are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Handles {
    Loader,
    Driver,
}

/// A call in progress, as a hook on every function sees it.
///
/// It prints as `zeMemAllocDevice(hContext: 0x…, size: 64, …) = SUCCESS`. It has the methods of
/// [`api::Call`] too, such as `id`, `params` and `status`.
pub struct Call<'a> {
    /// Exclusively ours for as long as this exists.
    raw: NonNull<api::Call<'a>>,
    handles: Handles,
    /// The capacities of the caller's arrays that the driver fills.
    room: [usize; 2],
}

impl<'a> Call<'a> {
    /// `raw` must not be used while the result is.
    #[inline]
    pub(crate) fn new(raw: &mut api::Call<'a>, handles: Handles, room: [usize; 2]) -> Self {
        Self {
            raw: raw.into(),
            handles,
            room,
        }
    }

    #[inline]
    pub(crate) fn raw_mut(&mut self) -> &mut api::Call<'a> {
        // SAFETY: see the field.
        unsafe { self.raw.as_mut() }
    }

    /// Notes the lengths of the caller's arrays, before the driver or a hook overwrites them.
    #[inline]
    pub(crate) fn note_room(&mut self, counts: &Counts) {
        if counts.0[0].is_some() {
            self.room = counts.read(self);
        }
    }

    pub(crate) fn room(&self) -> [usize; 2] {
        self.room
    }

    /// Whether the call's handles are the driver's own, because the call is intercepted below or beside the
    /// loader.
    ///
    /// With several drivers, those differ from the loader's: see [`translate`](crate::LevelZero::translate).
    pub fn has_driver_handles(&self) -> bool {
        self.handles == Handles::Driver
    }

    /// Gives `visit` the value of the parameter with this index, and what it leads to.
    ///
    /// What the driver writes is read only once the call has succeeded. Pointers inside structs, and
    /// `pNext`, are followed only into memory that is mapped. So is a pointer that
    /// [may be unreadable](Field::may_be_unreadable).
    #[inline]
    pub fn walk(&self, parameter: usize, limits: Limits, visit: &mut impl FnMut(Token<'_>)) {
        if let Some(field) = self.id().params().get(parameter) {
            walk::parameter(self, field, limits, visit);
        }
    }
}

impl<'a> std::ops::Deref for Call<'a> {
    type Target = api::Call<'a>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: see the field.
        unsafe { self.raw.as_ref() }
    }
}

/// The parameters of a function that point at the length of an array.
#[derive(Clone, Copy)]
pub(crate) struct Counts([Option<(u8, Width)>; 2]);

/// How to read the length behind such a parameter.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    U32,
    U64,
    /// Through the kernel: the pointer may be unreadable, or the integer has a rare size.
    Guarded,
}

impl Width {
    fn of(parameter: Field) -> Self {
        match parameter.ty().size() {
            _ if parameter.may_be_unreadable() => Self::Guarded,
            4 => Self::U32,
            8 => Self::U64,
            _ => Self::Guarded,
        }
    }
}

impl Counts {
    pub(crate) const NONE: Self = Self([None; 2]);

    pub(crate) fn of(id: ApiId) -> Self {
        let count = |field: Field| match field.shape() {
            Shape::Counted(Count::Behind(index)) => id.params().get(index.into()),
            _ => None,
        };
        let mut counts = id
            .params()
            .filter_map(count)
            .map(|it| (it.index() as u8, Width::of(it)));
        let first = counts.next();
        Self([first, counts.find(|&count| Some(count) != first)])
    }

    /// The current values of those lengths. It is inlined, so it costs nothing for a hook that never decodes.
    #[inline]
    fn read(&self, call: &api::Call<'_>) -> [usize; 2] {
        // SAFETY: the argument is a pointer. Unless it is null or guarded, it points at an integer
        // of this width.
        let read = |(index, width): (u8, Width)| unsafe {
            let pointer = call
                .raw_params()
                .add(index.into())
                .read()
                .cast::<*const u8>()
                .read();
            match width {
                _ if pointer.is_null() => 0,
                Width::U32 => memory::integer(pointer, 4) as usize,
                Width::U64 => memory::integer(pointer, 8) as usize,
                Width::Guarded => guarded_count(call.id(), index, pointer),
            }
        };
        self.0.map(|count| count.map_or(0, read))
    }

    fn position(self, parameter: usize) -> Option<usize> {
        self.0
            .iter()
            .position(|count| count.is_some_and(|(index, _)| usize::from(index) == parameter))
    }
}

/// The length behind this parameter, or zero if it is not readable.
#[cold]
fn guarded_count(id: ApiId, parameter: u8, at: *const u8) -> usize {
    let size = id.params().get(parameter.into()).map(|it| it.ty().size());
    let count = size.and_then(|size| memory::try_integer(at, size));
    count.unwrap_or(0) as usize
}
