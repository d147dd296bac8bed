//! Where in a program its calls come from: call stacks, and the ranges that it marks with ITT.

use std::path::PathBuf;
use std::sync::Arc;

/// The file of a program or a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[doc(hidden)]
pub struct Module {
    /// Where it was when it was loaded.
    pub path: PathBuf,
    /// Its GNU build id, or nothing.
    pub build_id: Vec<u8>,
}

/// A call that has yet to return.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Frame {
    /// The file that has its code, unless that was made at run time.
    pub module: Option<Arc<Module>>,
    /// An address inside the call instruction: as the module's file has it, or else as the process did.
    pub address: u64,
}

/// A call stack, from the innermost frame.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Stack(pub Vec<Frame>);

/// The stack of a thread's calls of one function, until the thread's next site.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Site {
    /// A moment before the first of those calls.
    pub time_ns: u64,
    /// The index of the function in the schema.
    pub function: usize,
    /// It is the same `Arc` for as long as the thread's table of stacks has it.
    pub stack: Option<Arc<Stack>>,
}

/// What a thread has marked. No two of its ranges have the same `id`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
#[allow(missing_docs)]
pub enum RangeEvent {
    /// A nested range ends before any nested range that began earlier.
    Begin {
        time_ns: u64,
        id: u64,
        name: Arc<str>,
        is_nested: bool,
    },
    End {
        time_ns: u64,
        id: u64,
    },
    Marker {
        time_ns: u64,
        name: Arc<str>,
    },
}
