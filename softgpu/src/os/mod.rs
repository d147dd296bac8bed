//! What the driver needs of Linux to map memory, to share it with other processes, and to tell threads apart.

mod mapping;
mod shared_file;
mod threads;

pub(crate) use mapping::{Access, Mapping, clear_pages, page_size};
pub(crate) use shared_file::{Content, IpcHandle, Label, SharedFile};
pub(crate) use threads::{only_threads_named, with_thread_name};
