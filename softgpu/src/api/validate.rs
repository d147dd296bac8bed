//! The checks that follow from a function's descriptors: handles, null pointers, `stype` and enums.

use std::ffi::c_void;

use level_zero_api::describe::{Count, Direction, Field, Kind, Shape, Type};
use level_zero_api::{ApiId, Call, ze};

use super::args::NO_ARRAY;
use crate::handles;
use crate::refusal::{BAD_HANDLE, NULL, Result, ensure, invalid, refuse};

/// What to check of one function's arguments, worked out once.
///
/// The two common kinds stand apart, so that most calls branch on no kind. Each has its parameter's index.
#[derive(Default)]
pub(super) struct Checks {
    handles: Vec<(usize, Type, bool)>,
    pointers: Vec<usize>,
    others: Vec<(usize, Check)>,
}

enum Check {
    /// An array of handles, and the index of the parameter that counts them.
    Handles {
        ty: Type,
        count: usize,
    },
    Value(Range),
    Struct(Box<Struct>),
}

/// The values of an enum or a flag set that the spec calls valid.
#[derive(Clone, Copy)]
struct Range {
    highest: u32,
}

struct Struct {
    stypes: Vec<u32>,
    /// The offset of each enum that the caller sets.
    members: Vec<(usize, Range)>,
}

impl Range {
    fn of(field: Field) -> Option<Self> {
        let values = field.ty().enumerators().map(|it| it.value());
        let highest = match (field.shape(), field.ty().kind()) {
            (Shape::Value, Kind::Enum) => values.max()?,
            (Shape::Value, Kind::Flags) => values.fold(0, |all, bit| all | bit),
            _ => return None,
        };
        Some(Self { highest })
    }

    fn check(self, value: u32) -> Result {
        ensure(
            value <= self.highest,
            refuse(
                ze::Result::ERROR_INVALID_ENUMERATION,
                "an enum or a flag is beyond the values of the spec",
            ),
        )
    }
}

impl Struct {
    fn of(param: Field) -> Option<Self> {
        let mut stypes: Vec<u32> = param.ty().stypes().collect();
        let is_input = param.ty().name().contains("_desc_");
        if stypes.is_empty() {
            return None;
        }
        // Many real programs leave it zero in a struct that the driver only fills.
        stypes.extend((!is_input).then_some(0));
        // The spec lets a program ask for every type of driver with all bits set.
        let is_input = is_input && param.ty().name() != "ze_init_driver_type_desc_t";
        let members = param
            .ty()
            .fields()
            .skip(1)
            .filter(|it| is_input && it.direction() == Direction::In);
        let members = members
            .filter_map(|it| Some((it.offset(), Range::of(it)?)))
            .collect();
        Some(Self { stypes, members })
    }
}

impl Checks {
    pub(super) fn new(id: ApiId) -> Self {
        let mut checks = Self::default();
        // In this function, a null event removes a wait. Its handler checks the other events.
        let takes_nulls = id == ApiId::zeCommandListUpdateMutableCommandWaitEventsExp;
        for param in id.params() {
            let (ty, optional) = (param.ty(), param.is_optional());
            let mut add = |check| checks.others.push((param.index(), check));
            match (param.shape(), ty.kind()) {
                (Shape::Value, Kind::Handle) => checks.handles.push((param.index(), ty, optional)),
                (Shape::Value, Kind::Enum | Kind::Flags) => {
                    Range::of(param).map(Check::Value).into_iter().for_each(add)
                }
                (Shape::Value, Kind::Address | Kind::String | Kind::Callback)
                | (Shape::Pointer | Shape::Counted(_), _) => {
                    if !optional {
                        checks.pointers.push(param.index());
                    }
                    match param.shape() {
                        Shape::Pointer => Struct::of(param)
                            .map(Box::new)
                            .map(Check::Struct)
                            .into_iter()
                            .for_each(add),
                        Shape::Counted(Count::Value(count))
                            if ty.kind() == Kind::Handle
                                && param.direction() == Direction::In
                                && !takes_nulls =>
                        {
                            add(Check::Handles {
                                ty,
                                count: count.into(),
                            });
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        checks
    }

    /// Checks a call of the function that these checks were made for.
    #[inline(always)]
    pub(super) fn run(&self, call: &Call<'_>, is_lenient: bool) -> Result {
        // SAFETY: the params struct has a pointer for each parameter.
        let argument = |index: usize| unsafe { call.raw_params().add(index).read() };
        // SAFETY: the descriptors say that these arguments are handles or pointers.
        let address = |index| unsafe { argument(index).cast::<*const u8>().read().addr() };
        for &(index, ty, optional) in &self.handles {
            let handle = address(index);
            ensure(
                handles::is_live(handle, ty) || (optional && handle == 0),
                BAD_HANDLE.of_parameter(index),
            )?;
        }
        for &index in &self.pointers {
            ensure(address(index) != 0, NULL.of_parameter(index))?;
        }
        for (index, check) in &self.others {
            // Intel's driver looks at no `stype`, and at no bit that it does not know.
            if is_lenient && !matches!(check, Check::Handles { .. }) {
                continue;
            }
            // SAFETY: the descriptors gave this check to an argument of the type that it reads.
            unsafe { check.run(argument(*index), argument) }
                .map_err(|it| it.of_parameter(*index))?;
        }
        Ok(())
    }
}

impl Check {
    /// # Safety
    ///
    /// `value` must point at the argument that this check is for, and `other` give the others.
    #[inline(never)]
    unsafe fn run(&self, value: *mut c_void, other: impl Fn(usize) -> *mut c_void) -> Result {
        // SAFETY: the caller's promise. A pointer that is not null is as the spec says.
        unsafe {
            let pointer = || value.cast::<*const u8>().read();
            match *self {
                Self::Value(range) => range.check(value.cast::<u32>().read()),
                Self::Handles { ty, count } => {
                    let count = other(count).cast::<u32>().read() as usize;
                    ensure(count == 0 || !pointer().is_null(), NO_ARRAY)?;
                    let handle = |index| pointer().cast::<usize>().add(index).read();
                    ensure(
                        (0..count).all(|index| handles::is_live(handle(index), ty)),
                        BAD_HANDLE,
                    )
                }
                Self::Struct(_) if pointer().is_null() => Ok(()),
                Self::Struct(ref it) => {
                    let member = |offset| pointer().add(offset).cast::<u32>().read();
                    ensure(
                        it.stypes.contains(&member(0)),
                        invalid("its stype is not that of its struct"),
                    )?;
                    it.members
                        .iter()
                        .try_for_each(|&(offset, range)| range.check(member(offset)))
                }
            }
        }
    }
}
