//! *Translation* replaces the loader's handles among a call's arguments by the driver's own handles.
//!
//! A function that was fetched by name bypasses the loader, so it needs this wherever the loader wraps handles.

use std::ffi::c_void;
use std::sync::Arc;

use level_zero_api::describe::{Count, Direction, Kind, Shape, Type};
use level_zero_api::{self as api, ApiId, RawFn, zel};

use crate::library::Library;

/// The handles among a function's parameters. It is empty if the loader does not wrap any.
#[derive(Clone, Default)]
pub(super) struct Translation(Arc<[Parameter]>);

struct Parameter {
    index: usize,
    kind: zel::HandleType,
    /// For an array, the index of the `u32` that counts it.
    count: Option<usize>,
}

/// `ZEL_HANDLE_COMMAND_LIST` for `ze_command_list_handle_t`.
pub(crate) fn kind(handle: Type) -> Option<zel::HandleType> {
    let name = handle
        .name()
        .strip_prefix("ze_")?
        .strip_suffix("_handle_t")?;
    let mut kinds = Type::from_name("zel_handle_type_t")?.enumerators();
    kinds
        .find(|kind| kind.short_name().eq_ignore_ascii_case(name))
        .map(|kind| zel::HandleType(kind.value()))
}

impl Translation {
    /// What a call of this function needs where handles are wrapped, or `None` if that cannot be done.
    pub(super) fn of(library: &Library, id: ApiId) -> Option<Self> {
        // Translation works in one direction only, so the loader would not know a handle that the driver
        // creates.
        library
            .translator()
            .filter(|_| id.returns().kind() != Kind::Handle)?;
        let handles = id
            .params()
            .filter(|param| param.ty().kind() == Kind::Handle);
        let parameters = handles.map(|param| {
            let count = match (param.shape(), param.direction()) {
                (Shape::Value, _) => None,
                (Shape::Counted(Count::Value(count)), Direction::In) => Some(
                    id.params()
                        .get(count.into())
                        .filter(|count| count.ty().size() == 4)?
                        .index(),
                ),
                _ => return None,
            };
            Some(Parameter {
                index: param.index(),
                kind: kind(param.ty())?,
                count,
            })
        });
        parameters.collect::<Option<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Calls `function` with translated handles, and leaves the arguments as they were.
    ///
    /// # Safety
    ///
    /// As for [`api::Call::invoke`], and this must be the translation for that function.
    pub(super) unsafe fn invoke(
        &self,
        library: &Library,
        call: &mut api::Call<'_>,
        function: RawFn,
    ) {
        let (params, mut originals, mut arrays) = (call.raw_params(), Vec::new(), Vec::new());
        // SAFETY: the descriptors say that these arguments are handles, or arrays of as many as the count.
        unsafe {
            for &Parameter { index, kind, count } in self.0.iter() {
                let place = params.add(index).read().cast::<*mut c_void>();
                let (original, own) = (place.read(), |handle| {
                    library.translate(kind, handle).unwrap_or(handle)
                });
                originals.push((place, original));
                match count {
                    None => place.write(own(original)),
                    Some(_) if original.is_null() => {}
                    Some(count) => {
                        let length = params.add(count).read().cast::<u32>().read() as usize;
                        let mut array: Vec<_> = (0..length)
                            .map(|at| own(original.cast::<*mut c_void>().add(at).read()))
                            .collect();
                        place.write(array.as_mut_ptr().cast());
                        arrays.push(array);
                    }
                }
            }
            call.invoke(function);
            originals
                .into_iter()
                .for_each(|(place, original)| place.write(original));
        }
    }
}
