//! The two ways in which a function gives its outputs.

use std::ptr::null_mut;

/// Runs a function that fills one value, and gives the value. A struct starts with its `stype` set.
pub fn query<T: Default, E>(fill: impl FnOnce(*mut T) -> Result<(), E>) -> Result<T, E> {
    let mut value = T::default();
    fill(&raw mut value).map(|()| value)
}

/// Runs a function that first tells a count and then fills an array, and gives the array.
///
/// The count is a `u32` or a `usize`.
pub fn list<T: Default, N, E>(
    mut fill: impl FnMut(*mut N, *mut T) -> Result<(), E>,
) -> Result<Vec<T>, E>
where
    N: Copy + Default + TryInto<usize>,
{
    let (mut count, length) = (N::default(), |count: N| count.try_into().unwrap_or(0));
    fill(&raw mut count, null_mut())?;
    let mut items: Vec<T> = std::iter::repeat_with(T::default)
        .take(length(count))
        .collect();
    if !items.is_empty() {
        fill(&raw mut count, items.as_mut_ptr())?;
        items.truncate(length(count));
    }
    Ok(items)
}
