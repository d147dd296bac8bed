//! The shape of a command, which `--shapes` gives a row of its own, and the properties of a kernel.

use std::fmt;

use serde::Serialize;
use zetrace_format::{Command, CommandKind, Kernel};

use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(untagged)]
pub(super) enum Shape {
    /// A count or a size is zeros if it is not known.
    Launch {
        groups: [u32; 3],
        group_size: [u32; 3],
    },
    /// A class of sizes, up to a power of two.
    Size { min_bytes: u64, max_bytes: u64 },
}

impl Shape {
    #[inline]
    pub(super) fn of(command: &Command) -> Option<Self> {
        let Command {
            groups,
            group_size,
            bytes,
            ..
        } = *command;
        if command.kind == CommandKind::Kernel {
            return Some(Self::Launch { groups, group_size });
        }
        let max_bytes = bytes.checked_next_power_of_two().unwrap_or(u64::MAX);
        let min_bytes = max_bytes / 2 + 1;
        (bytes > 0).then_some(Self::Size {
            min_bytes,
            max_bytes,
        })
    }
}

/// As in `64×1×1 groups of 32×1×1`, or `up to 4.00 KiB`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |[x, y, z]: [u32; 3]| {
            if x == 0 {
                "?".into()
            } else {
                format!("{x}×{y}×{z}")
            }
        };
        match *self {
            Self::Launch { groups, group_size } => {
                write!(f, "{} groups of {}", show(groups), show(group_size))
            }
            Self::Size { max_bytes, .. } => write!(f, "up to {}", text::bytes(max_bytes)),
        }
    }
}

/// What the driver said of a kernel when it was made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Properties {
    pub(super) spill_bytes: u32,
    pub(super) private_bytes: u32,
    pub(super) local_bytes: u32,
    pub(super) simd_width: u32,
    /// Whether it was compiled at run time.
    pub(super) jit: Option<bool>,
}

impl From<&Kernel> for Properties {
    fn from(kernel: &Kernel) -> Self {
        Self {
            spill_bytes: kernel.spill,
            private_bytes: kernel.private,
            local_bytes: kernel.local,
            simd_width: kernel.simd,
            jit: kernel.jit,
        }
    }
}
