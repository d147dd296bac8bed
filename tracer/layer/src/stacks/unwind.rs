//! Walking the current thread's stack, by the `.eh_frame` tables that C++ exceptions use.
//!
//! It reads only between the stack pointer and the top of the thread's stack, so wrong tables cannot crash it.

use std::ops::Range;

use framehop::Unwinder as _;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use level_zero::__linker::Image;
use zetrace_format::write::uninterrupted;

use super::forks::between_forks;
use super::images::LoadedImage;
use super::thread_stack::ThreadStack;

/// Of a deeper stack, the innermost frames are kept.
const MAX_FRAMES: usize = 128;

pub(super) struct Unwinder {
    tables: UnwinderX86_64<&'static [u8]>,
    cache: CacheX86_64,
    /// By address.
    images: Vec<LoadedImage>,
    /// What [`Image::changes`] gave before `images` was filled.
    changes: [u64; 2],
    /// The addresses of this library, whose frames are of no interest.
    own: Range<usize>,
    stack: ThreadStack,
}

impl Unwinder {
    /// It serves the current thread.
    pub(super) fn new() -> Self {
        Self {
            tables: UnwinderX86_64::new(),
            cache: CacheX86_64::new(),
            images: Vec::new(),
            changes: [0; 2],
            own: 0..0,
            stack: ThreadStack::current(),
        }
    }

    /// Takes in the images that were loaded or unloaded since the last call. It tells whether any was unloaded.
    fn update_images(&mut self) -> bool {
        let changes = Image::changes();
        let old = std::mem::replace(&mut self.changes, changes);
        if old != changes {
            uninterrupted(|| self.list_images());
        }
        old[1] != changes[1]
    }

    #[cold]
    fn list_images(&mut self) {
        self.tables = UnwinderX86_64::new();
        self.images.clear();
        Image::each(|image| {
            if let Some(loaded) = LoadedImage::new(image) {
                // SAFETY: `unwind` looks only into images that have a frame on this thread's stack, and
                // those are loaded. `update_images` has replaced the tables of any that was there before.
                if let Some(tables) = unsafe { loaded.tables(image) } {
                    self.tables.add_module(tables);
                }
                self.images.push(loaded);
            }
        });
        self.images.sort_by_key(|it| it.addresses().start);
        let own = self.image_at(Self::new as *const () as usize);
        self.own = own.map_or(0..0, |it| it.addresses().clone());
    }

    pub(super) fn image_at(&self, address: usize) -> Option<&LoadedImage> {
        let after = self
            .images
            .partition_point(|it| it.addresses().start <= address);
        self.images[..after]
            .last()
            .filter(|it| it.addresses().contains(&address))
    }

    /// Replaces `addresses` with one inside each call that led into this library, the innermost first.
    ///
    /// It gives none on a stack that is not the thread's own, such as a fiber's, nor in the child of a fork.
    /// It tells whether an image was unloaded since the last call, so that an address may now mean another place.
    #[inline(never)]
    pub(super) fn unwind(&mut self, addresses: &mut Vec<u64>) -> bool {
        addresses.clear();
        let Some(has_unloaded) = between_forks(|| self.update_images()) else {
            return false;
        };
        let (pc, sp, bp): (u64, u64, u64);
        // SAFETY: it only copies registers.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") bp,
                options(nomem, nostack, preserves_flags),
            );
        }
        let Some(stack) = self.stack.above(sp as usize) else {
            return has_unloaded;
        };
        let readable = sp..stack.end as u64 - 7;
        let mut read = |address: u64| {
            if !readable.contains(&address) || !address.is_multiple_of(8) {
                return Err(());
            }
            let word: u64;
            // SAFETY: that part of the stack is mapped. Rust's own read would be undefined for padding.
            unsafe {
                std::arch::asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
            }
            Ok(word)
        };
        let registers = UnwindRegsX86_64::new(pc, sp, bp);
        let mut frames = self
            .tables
            .iter_frames(pc, registers, &mut self.cache, &mut read);
        while addresses.len() < MAX_FRAMES
            && let Ok(Some(frame)) = frames.next()
        {
            let address = frame.address_for_lookup();
            if !self.own.contains(&(address as usize)) {
                addresses.push(address);
            }
        }
        has_unloaded
    }
}
