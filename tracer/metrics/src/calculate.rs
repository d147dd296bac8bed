//! From *raw data*, the bytes that a query or a streamer gives, to typed values.
//!
//! A calculator keeps its memory, so a steady loop allocates nothing.

use std::ptr::null_mut;

use level_zero::{CallError, ze, zet};

use crate::group::Group;
use crate::metric::Value;

#[derive(Default)]
pub(crate) struct Calculator {
    /// The raw data, which the caller reads into this.
    raw: Vec<u8>,
    typed: Vec<zet::TypedValue>,
    /// How many values each tile has.
    counts: Vec<u32>,
    values: Vec<Value>,
    /// The size of the last query, and the tiles and values that it needed.
    query_shape: Option<(usize, [u32; 2])>,
}

impl Calculator {
    pub(crate) fn raw(&mut self) -> &mut Vec<u8> {
        &mut self.raw
    }

    /// Calculates the raw data, and tells whether that says that data was dropped.
    ///
    /// Queries of one size have the same number of values, so with `is_query` the driver is asked for that only once.
    ///
    /// # Safety
    ///
    /// The raw data must be what the driver has given for this group, and each earlier call must have had the same group.
    pub(crate) unsafe fn run(&mut self, group: &Group, is_query: bool) -> Result<bool, CallError> {
        let (size, raw, mut has_dropped) = (self.raw.len(), self.raw.as_ptr(), false);
        let mut calculate = |[sets, total]: &mut [u32; 2], counts, values| {
            let (ze, kind) = (group.device().driver(), Default::default());
            // SAFETY: the caller's promise. The arrays are null, or as long as the driver has asked.
            let answer = unsafe {
                let group = group.handle();
                ze.zet_metric_group_calculate_multiple_metric_values_exp(
                    group, kind, size, raw, sets, total, counts, values,
                )
            };
            match answer.map_err(|it| (it.status(), it)) {
                Err((ze::Result::WARNING_DROPPED_DATA, _)) => has_dropped = true,
                // The data has no report.
                Err((ze::Result::NOT_READY, _)) => (*sets, *total) = (0, 0),
                other => other.map_err(|it| it.1)?,
            }
            Ok(())
        };
        self.values.clear();
        self.counts.clear();
        let mut shape = [0; 2];
        match self.query_shape {
            Some((known, needed)) if is_query && known == size => shape = needed,
            _ if size > 0 => calculate(&mut shape, null_mut(), null_mut())?,
            _ => {}
        }
        if !shape.contains(&0) {
            self.query_shape = is_query.then_some((size, shape));
            self.counts.resize(shape[0] as usize, 0);
            let room = self.typed.len().max(shape[1] as usize);
            self.typed.resize(room, Default::default());
            calculate(
                &mut shape,
                self.counts.as_mut_ptr(),
                self.typed.as_mut_ptr(),
            )?;
            self.counts.truncate(shape[0] as usize);
            // The second total may be less than the first.
            let written = self.typed.iter().take(shape[1] as usize);
            // SAFETY: the driver has written each value as its type says, and zeros are a value too.
            self.values
                .extend(written.map(|it| unsafe { Value::new(it) }));
        }
        Ok(has_dropped)
    }

    /// The values of all tiles, report by report.
    pub(crate) fn values(&self) -> &[Value] {
        &self.values
    }

    /// The values of each tile, report by report.
    pub(crate) fn tiles(&self) -> impl Iterator<Item = &[Value]> {
        let mut rest = &self.values[..];
        (self.counts.iter()).map_while(move |&count| rest.split_off(..count as usize))
    }
}
