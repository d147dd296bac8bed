//! A *shared* signal lives in a file, where other processes can set it. Only polling shows that they have.

use std::sync::Arc;

use super::Engine;
use super::signal::Signal;
use crate::os::{Content, SharedFile};
use crate::refusal::Result;

impl Engine {
    /// Moves signals that are not yet shared into a new file.
    pub(crate) fn share(
        &mut self,
        signals: &[Arc<Signal>],
        content: Content,
        flags: u32,
    ) -> Result<SharedFile> {
        let file = Signal::export(signals, content, flags, &self.clock)?;
        // Streams that wait for them block anew, and are then polled.
        for signal in signals {
            self.unblock(Arc::as_ptr(signal).addr());
        }
        Ok(file)
    }

    #[inline]
    pub(crate) fn needs_polling(&self) -> bool {
        !self.polled.is_empty()
    }

    /// Lets streams go on whose signals other processes have set. Tells whether there were any.
    pub(crate) fn poll(&mut self) -> bool {
        let set = self.polled.iter().filter(|(_, signal)| signal.is_set());
        let set: Vec<usize> = set.map(|(address, _)| *address).collect();
        set.iter().for_each(|&signal| self.unblock(signal));
        !set.is_empty()
    }
}
