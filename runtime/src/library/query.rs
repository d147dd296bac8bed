//! The ways in which a function gives its outputs.

use std::ptr::null_mut;

use level_zero_api::ze;

use crate::error::CallError;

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

/// As [`list`], for a function that still gives data with `WARNING_DROPPED_DATA`, such as
/// `zetMetricStreamerReadData`. [`list`] and [`query`] take that answer for an error.
///
/// It replaces the content of `items`, whose memory a loop can use again, and tells whether data was dropped.
pub fn list_with_dropped<T: Default + Clone, N>(
    items: &mut Vec<T>,
    mut fill: impl FnMut(*mut N, *mut T) -> Result<(), CallError>,
) -> Result<bool, CallError>
where
    N: Copy + Default + TryInto<usize>,
{
    let (mut count, length) = (N::default(), |count: N| count.try_into().unwrap_or(0));
    let mut has_dropped = |count: &mut N, items| match fill(count, items) {
        Err(it) if it.status() == ze::Result::WARNING_DROPPED_DATA => Ok(true),
        answer => answer.map(|()| false),
    };
    items.clear();
    let before = has_dropped(&mut count, null_mut())?;
    if length(count) == 0 {
        return Ok(before);
    }
    items.resize(length(count), T::default());
    let answer = has_dropped(&mut count, items.as_mut_ptr());
    items.truncate(if answer.is_ok() { length(count) } else { 0 });
    Ok(answer? || before)
}
