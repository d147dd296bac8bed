//! Reading only when each call started and ended.

use super::{Event, Events};
use crate::layout::{Cursor, record};
use crate::{Call, Process};

impl Events {
    /// Gives `take` the function, the start and the end of each remaining call, more quickly than [`next`](Self::next) can.
    ///
    /// # Panics
    ///
    /// As `next` does.
    #[doc(hidden)]
    pub fn each_span<E>(
        &mut self,
        process: &Process,
        mut take: impl FnMut(usize, u64, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let functions = process.schema.functions.len();
        while let Some(event) = self.next(process) {
            if let Event::Call(Call {
                function,
                start_ns,
                end: Some(end),
                ..
            }) = event
            {
                take(function, start_ns, end.time_ns)?;
            }
            // Plain calls and commands need none of the reader's state but its time.
            let (mut rest, mut time) = (Cursor(&self.buffer[self.position..]), self.time);
            while let Some((span, after)) = next_plain(rest, time) {
                match span {
                    Some((function, ..)) if function >= functions => break,
                    Some((function, start_ns, end_ns)) => {
                        take(function, start_ns, end_ns)?;
                        time = end_ns;
                    }
                    None => {}
                }
                rest = after;
            }
            (self.position, self.time, self.subject) =
                (self.buffer.len() - rest.0.len(), time, None);
        }
        Ok(())
    }
}

/// A call's function, its start and its end.
type Span = (usize, u64, u64);

/// Passes a command, or a call whose end follows its start. It gives `None` for any other record.
#[inline(always)]
fn next_plain(mut rest: Cursor<'_>, time: u64) -> Option<(Option<Span>, Cursor<'_>)> {
    let (kind, mut content) = (rest.byte()?, Cursor(rest.bytes()?));
    match kind {
        record::COMMAND => Some((None, rest)),
        record::ENTER | record::ENTER_ON | record::ENTER_AGAIN if rest.byte()? == record::LEAVE => {
            let (start_ns, function) = (time.checked_add(content.number()?)?, content.index()?);
            let end_ns = start_ns.checked_add(Cursor(rest.bytes()?).number()?)?;
            Some((Some((function, start_ns, end_ns)), rest))
        }
        _ => None,
    }
}
