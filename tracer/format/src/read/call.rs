//! A call as it was recorded.

use std::sync::Arc;

use level_zero_api::ze;

use crate::layout::{Cursor, tag};
use crate::{Direction, Field, Function, Kind, Polls, Schema, Site, Stack, Value};

/// A recorded call. It prints as in `zetrace log`.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The index of its function in the schema.
    pub function: usize,
    /// When it started.
    pub start_ns: u64,
    /// How it ended, unless it was still in progress when the recording did.
    pub end: Option<End>,
    /// The polls that it stands for, from a reader that [keeps them folded](crate::Events::folded).
    #[doc(hidden)]
    pub polls: Option<&'a Polls>,
    /// Its thread's last site, which may be that of another function.
    pub(super) site: &'a Site,
    pub(super) schema: &'a Schema,
    /// Its first argument, if that is not among the inputs.
    pub(super) subject: Option<u64>,
    pub(super) inputs: &'a [u8],
    pub(super) outputs: &'a [u8],
}

/// The end of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct End {
    /// When it returned, which is not before its start.
    pub time_ns: u64,
    /// What it returned, widened with zeros. [`Function::returns`] tells how to read it.
    pub result: u64,
}

impl<'a> Call<'a> {
    /// Its function.
    #[inline]
    pub fn signature(&self) -> &'a Function {
        &self.schema.functions[self.function]
    }

    /// How many calls it stands for.
    #[doc(hidden)]
    #[inline]
    pub fn count(&self) -> u64 {
        self.polls.map_or(1, |it| it.count)
    }

    /// The time inside those calls. A call in progress has none.
    #[doc(hidden)]
    #[inline]
    pub fn duration_ns(&self) -> u64 {
        match (self.polls, self.end) {
            (Some(polls), _) => polls.total_ns,
            (None, Some(end)) => end.time_ns.saturating_sub(self.start_ns),
            (None, None) => 0,
        }
    }

    /// Its call stack, if that was recorded.
    #[doc(hidden)]
    #[inline]
    pub fn stack(&self) -> Option<&'a Arc<Stack>> {
        let is_own = self.site.function == self.function;
        self.site.stack.as_ref().filter(|_| is_own)
    }

    /// What it returned, unless it is in progress or its function returns nothing.
    pub fn result(&self) -> Option<Value<'a>> {
        let ty = &self.schema.types[self.signature().returns];
        let end = self.end.filter(|_| ty.kind != Kind::Void)?;
        Some(Value::Scalar(ty, end.result))
    }

    /// Whether it ended in an error. An answer such as `NOT_READY` is none: see [`ze::Result::is_error`].
    #[inline]
    pub fn is_error(&self) -> bool {
        self.end.is_some_and(|End { result, .. }| {
            match self.schema.types[self.signature().returns].kind {
                Kind::Enum => ze::Result(result as u32).is_error(),
                Kind::Handle | Kind::Address => result == 0,
                Kind::Unsigned => result == u64::from(u32::MAX),
                _ => false,
            }
        })
    }

    /// Each parameter with its last recorded value. A failed call has only the outputs that it wrote, such as a build log.
    pub fn arguments(&self) -> impl Iterator<Item = (&'a Field, Option<Value<'a>>)> + use<'a> {
        let (schema, mut sides) = (self.schema, [self.inputs, self.outputs].map(Cursor));
        let mut subject = self.subject;
        self.signature().params.iter().map(move |param| {
            if let Some(handle) = subject.take() {
                return (param, Some(Value::Scalar(&schema.types[param.ty], handle)));
            }
            let mut read = |side: usize, skipped| {
                if param.direction == skipped {
                    return None;
                }
                if !param.bare && sides[side].0.first() == Some(&tag::UNWRITTEN) {
                    sides[side].byte();
                    return None;
                }
                let value = Value::read(schema, param, &mut sides[side], 0);
                // What follows a damaged value would be misread.
                value.or_else(|| {
                    sides[side].0 = &[];
                    None
                })
            };
            let (input, output) = (read(0, Direction::Out), read(1, Direction::In));
            (param, output.or(input))
        })
    }
}
