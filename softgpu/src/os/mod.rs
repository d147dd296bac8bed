//! What the driver needs of Linux to map memory, and to share it with other processes.

mod mapping;
mod shared_file;

pub(crate) use mapping::{Access, Mapping, clear_pages, page_size};
pub(crate) use shared_file::{Content, IpcHandle, Label, SharedFile};
