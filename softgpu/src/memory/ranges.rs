//! Virtual memory: reserved ranges of addresses, and the physical memory that is mapped into them.

use std::collections::BTreeMap;

use level_zero_api::ze;

use crate::os::{Access, Mapping};
use crate::refusal::{Refusal, Result, ensure, invalid, refuse};

/// The unit of virtual and physical memory, as on Intel's GPUs.
pub(crate) const VIRTUAL_PAGE: usize = 64 << 10;

const NOT_RESERVED: Refusal = invalid("the range is not inside one reservation");
const NOT_MAPPED: Refusal = invalid("a part of the range is not mapped");
const NO_ROOM: Refusal = refuse(
    ze::Result::ERROR_OUT_OF_HOST_MEMORY,
    "the kernel refuses the mapping",
);

/// What the program is told of an allocation, or of physical memory.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) id: u64,
    pub(crate) kind: ze::MemoryType,
    pub(crate) context: ze::ContextHandle,
    pub(crate) device: ze::DeviceHandle,
}

pub(crate) struct Physical {
    pages: Mapping,
    origin: Origin,
}

impl Physical {
    pub(super) fn new(size: usize, origin: Origin) -> Option<Self> {
        let pages = Mapping::shareable(size)?;
        Some(Self { pages, origin })
    }

    pub(crate) fn size(&self) -> usize {
        self.pages.size()
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }
}

/// A run of mapped pages with the same mapping and the same access.
#[derive(Clone, Copy)]
struct Piece {
    size: usize,
    access: Access,
    origin: Origin,
    /// The start and the size that `zeVirtualMemMap` was given.
    mapped: [usize; 2],
}

#[derive(Default)]
pub(crate) struct Ranges {
    reservations: BTreeMap<usize, Mapping>,
    pieces: BTreeMap<usize, Piece>,
}

pub(super) fn check_pages(start: usize, size: usize) -> Result {
    let reason = "the size is zero, or no multiple of the page size";
    let bad_size = refuse(ze::Result::ERROR_UNSUPPORTED_SIZE, reason);
    ensure(size > 0, bad_size)?;
    let reason = "an address, a size or an offset is no multiple of the page size";
    let unaligned = refuse(ze::Result::ERROR_UNSUPPORTED_ALIGNMENT, reason);
    ensure(start.is_multiple_of(VIRTUAL_PAGE), unaligned)?;
    ensure(size.is_multiple_of(VIRTUAL_PAGE), bad_size)
}

impl Ranges {
    pub(crate) fn reserve(&mut self, hint: usize, size: usize) -> Result<usize> {
        check_pages(0, size)?;
        let reservation = Mapping::reserve(hint, size, VIRTUAL_PAGE).ok_or(NO_ROOM)?;
        let start = reservation.start();
        self.reservations.insert(start, reservation);
        Ok(start)
    }

    /// Whatever is still mapped there goes too.
    pub(crate) fn free(&mut self, start: usize, size: usize) -> Result {
        let is_whole = self
            .reservations
            .get(&start)
            .is_some_and(|it| it.size() == size);
        ensure(
            is_whole,
            invalid("no reservation has this start and this size"),
        )?;
        self.remove_pieces(start, size);
        self.reservations.remove(&start);
        Ok(())
    }

    pub(crate) fn map(
        &mut self,
        start: usize,
        size: usize,
        physical: &Physical,
        offset: usize,
        access: Access,
    ) -> Result {
        check_pages(start | offset, size)?;
        let reservation = self.reservation(start, size)?;
        let fits = offset
            .checked_add(size)
            .is_some_and(|end| end <= physical.size());
        ensure(
            fits,
            invalid("the range runs past the end of the physical memory"),
        )?;
        let last = self.pieces.range(..start + size).next_back();
        let is_free = last.is_none_or(|(at, piece)| at + piece.size <= start);
        ensure(is_free, invalid("a part of the range is mapped already"))?;
        ensure(
            reservation.show(start, size, &physical.pages, offset),
            NO_ROOM,
        )?;
        ensure(reservation.protect(start, size, access), NO_ROOM)?;
        let (origin, mapped) = (physical.origin, [start, size]);
        self.pieces.insert(
            start,
            Piece {
                size,
                access,
                origin,
                mapped,
            },
        );
        Ok(())
    }

    pub(crate) fn unmap(&mut self, start: usize, size: usize) -> Result {
        check_pages(start, size)?;
        ensure(self.reservation(start, size)?.hide(start, size), NO_ROOM)?;
        self.remove_pieces(start, size);
        Ok(())
    }

    pub(crate) fn set_access(&mut self, start: usize, size: usize, access: Access) -> Result {
        check_pages(start, size)?;
        let reservation = self.reservation(start, size)?;
        ensure(self.extent(start, size, |_| true) == size, NOT_MAPPED)?;
        ensure(reservation.protect(start, size, access), NO_ROOM)?;
        self.split(start, size);
        for (_, piece) in self.pieces.range_mut(start..start + size) {
            piece.access = access;
        }
        Ok(())
    }

    /// The access at `start`, and for how many of the `size` bytes it is the same.
    pub(crate) fn access(&self, start: usize, size: usize) -> Result<(Access, usize)> {
        check_pages(start, size)?;
        self.reservation(start, size)?;
        let Some((_, piece)) = self.piece(start) else {
            let next = self.pieces.range(start..start + size).next();
            return Ok((Access::None, next.map_or(size, |(at, _)| at - start)));
        };
        Ok((
            piece.access,
            self.extent(start, size, |it| it == piece.access),
        ))
    }

    pub(super) fn is_reserved(&self, address: usize) -> bool {
        self.reservation(address, 1).is_ok()
    }

    /// Fails if a command would fault on these bytes. Addresses outside all reservations pass.
    #[inline]
    pub(super) fn check_access(&self, start: usize, size: usize, needed: Access) -> Result {
        if !self.is_reserved(start) {
            return Ok(());
        }
        ensure(self.extent(start, size, |_| true) == size, NOT_MAPPED)?;
        let is_allowed = self.extent(start, size, |access| access >= needed) == size;
        ensure(
            is_allowed,
            invalid("the access attribute of the range forbids the command"),
        )
    }

    /// The start and the size of the mapping around `address`, and its physical memory.
    pub(super) fn describe(&self, address: usize) -> Option<([usize; 2], Origin)> {
        self.piece(address).map(|(_, it)| (it.mapped, it.origin))
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = usize> {
        self.reservations.keys().copied()
    }

    fn reservation(&self, start: usize, size: usize) -> Result<&Mapping> {
        let before = self.reservations.range(..=start).next_back();
        let around = before.filter(|(_, it)| it.contains(start, size));
        Ok(around.ok_or(NOT_RESERVED)?.1)
    }

    fn piece(&self, address: usize) -> Option<(usize, Piece)> {
        let (&start, &piece) = self.pieces.range(..=address).next_back()?;
        (address - start < piece.size).then_some((start, piece))
    }

    /// How many of `size` bytes from `start` are mapped with no gap, and with an access that `accepts`.
    fn extent(&self, start: usize, size: usize, accepts: impl Fn(Access) -> bool) -> usize {
        let mut end = start;
        while end - start < size
            && let Some((at, piece)) = self.piece(end).filter(|it| accepts(it.1.access))
        {
            end = at + piece.size;
        }
        size.min(end - start)
    }

    /// Cuts the pieces at both ends of a range.
    fn split(&mut self, start: usize, size: usize) {
        for cut in [start, start + size] {
            if let Some((at, piece)) = self.piece(cut).filter(|it| it.0 < cut) {
                let (before, after) = (cut - at, at + piece.size - cut);
                self.pieces.insert(
                    at,
                    Piece {
                        size: before,
                        ..piece
                    },
                );
                self.pieces.insert(
                    cut,
                    Piece {
                        size: after,
                        ..piece
                    },
                );
            }
        }
    }

    fn remove_pieces(&mut self, start: usize, size: usize) {
        self.split(start, size);
        while let Some((&at, _)) = self.pieces.range(start..start + size).next() {
            self.pieces.remove(&at);
        }
    }
}
