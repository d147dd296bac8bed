//! Outputs that a driver may write although the call fails, such as a build log.
//!
//! A call that fails early writes nothing, and the caller's variable then holds garbage, or the handle
//! of an earlier call. So an output counts as written only if the call has changed it.

use level_zero::api::describe::{Count, Field, Kind, Shape};
use level_zero::{ApiId, Call};
use zetrace_format::write::{Arguments, unnoticed};

/// The most bytes of a text that are recorded.
const MAX_TEXT: usize = 4096;
/// Stands in for a stale handle during the call, because a new object may get the old one's address.
const NO_HANDLE: [u8; size_of::<usize>()] = (usize::MAX - 0xf).to_ne_bytes();

pub(crate) fn has_outputs_on_failure(id: ApiId) -> bool {
    id.params().any(|it| id.meaning().is_written_on_failure(it))
}

/// One such output, from the start of a call to its end.
pub(crate) struct Watched {
    param: Field,
    address: usize,
    /// The content that the driver finds.
    before: Vec<u8>,
    /// The caller's content, if `NO_HANDLE` has replaced it.
    stale: Option<Vec<u8>>,
}

/// An output that the call has changed.
pub(crate) struct Written {
    param: Field,
    content: Vec<u8>,
}

/// Starts to watch each such output that the caller has asked for. [`Watched::finish`] must follow.
pub(crate) fn watch(call: &Call<'_>) -> Vec<Watched> {
    let id = call.id();
    let params = id
        .params()
        .filter(|it| id.meaning().is_written_on_failure(*it));
    params.filter_map(|it| Watched::new(call, it)).collect()
}

impl Watched {
    fn new(call: &Call<'_>, param: Field) -> Option<Self> {
        let size = match (param.shape(), param.ty().kind()) {
            (Shape::Pointer, Kind::Handle | Kind::Unsigned) => param.ty().size(),
            (Shape::Counted(Count::Behind(index)), Kind::Char) => {
                let count = call.id().params().get(index.into())?;
                let room = read(pointer(call, count.index())?, count.ty().size())?;
                MAX_TEXT.min(integer(&room)? as usize)
            }
            _ => return None,
        };
        let address = pointer(call, param.index())?;
        let (mut before, mut stale) = (read(address, size)?, None);
        // Null stays, since a driver may treat it specially, and any handle differs from it.
        let is_stale = param.ty().kind() == Kind::Handle && integer(&before)? != 0;
        // SAFETY: it is an output of this call.
        if is_stale && unsafe { write(address, &NO_HANDLE) } {
            stale = Some(std::mem::replace(&mut before, NO_HANDLE.to_vec()));
        }
        Some(Self {
            param,
            address,
            before,
            stale,
        })
    }

    /// What the call has written. If that is nothing, the caller's variable is as it was.
    ///
    /// # Safety
    ///
    /// The call must not have returned to its caller yet.
    pub(crate) unsafe fn finish(self) -> Option<Written> {
        let content = read(self.address, self.before.len())?;
        if content != self.before {
            return Some(Written {
                param: self.param,
                content,
            });
        }
        if let Some(stale) = self.stale {
            // SAFETY: the caller's promise.
            unsafe { write(self.address, &stale) };
        }
        None
    }
}

/// Gives the value of one output of a failed call.
pub(crate) fn encode(written: &[Written], index: usize, to: &mut Arguments<'_>) {
    let Some(Written { param, content }) = written.iter().find(|it| it.param.index() == index)
    else {
        return to.unwritten();
    };
    if param.ty().kind() == Kind::Char {
        let end = content.iter().position(|&byte| byte == 0);
        return to.text(&content[..end.unwrap_or(content.len())], end.is_none());
    }
    match integer(content) {
        Some(bits) => to.scalar(bits),
        None => to.unwritten(),
    }
}

/// The value of the parameter with this index, if it is a pointer that is not null.
fn pointer(call: &Call<'_>, index: usize) -> Option<usize> {
    if !matches!(
        call.id().params().get(index)?.shape(),
        Shape::Pointer | Shape::Counted(_)
    ) {
        return None;
    }
    // SAFETY: the params struct points at each argument, and this one is a pointer.
    let address = unsafe { call.raw_params().add(index).read().cast::<usize>().read() };
    (address != 0).then_some(address)
}

fn integer(bytes: &[u8]) -> Option<u64> {
    match bytes.len() {
        4 => Some(u32::from_ne_bytes(bytes.try_into().ok()?).into()),
        _ => Some(u64::from_ne_bytes(bytes.try_into().ok()?)),
    }
}

/// Through the kernel: a driver that refuses a call early never touches its pointers, which may be wild.
fn read(address: usize, size: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size];
    // SAFETY: the kernel writes only the vector.
    unsafe {
        transfer(
            libc::SYS_process_vm_readv,
            bytes.as_mut_ptr(),
            address,
            size,
        )
    }
    .then_some(bytes)
}

/// # Safety
///
/// `address` must be that of an output of a call in progress.
unsafe fn write(address: usize, bytes: &[u8]) -> bool {
    let local = bytes.as_ptr().cast_mut();
    // SAFETY: the caller's promise.
    unsafe { transfer(libc::SYS_process_vm_writev, local, address, bytes.len()) }
}

/// # Safety
///
/// The side that is written must be ours to write. The kernel checks that it is mapped.
unsafe fn transfer(call: libc::c_long, local: *mut u8, remote: usize, size: usize) -> bool {
    let [local, remote] = [local, remote as *mut u8].map(|base| libc::iovec {
        iov_base: base.cast(),
        iov_len: size,
    });
    let thread = level_zero::os::thread_id();
    // SAFETY: the caller's promise.
    unnoticed(|| unsafe { libc::syscall(call, thread, &local, 1usize, &remote, 1usize, 0usize) })
        == size as libc::c_long
}
