//! Sorting more than fits in memory.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

/// The bytes that are sorted in memory at one time.
const BATCH: usize = 4 << 20;
/// The bytes of a record's key and length in the file.
const HEAD: usize = 12;

/// Gives records back by rising key, and those with equal keys as they came.
///
/// Full batches wait in one temporary file with no name.
#[derive(Default)]
pub(crate) struct Sorter {
    keys: Vec<(u64, Range<usize>)>,
    contents: Vec<u8>,
    file: Option<File>,
    /// Where each batch is in the file.
    batches: Vec<Range<u64>>,
}

impl Sorter {
    pub(crate) fn push(&mut self, key: u64, content: &[u8]) -> Result<()> {
        let start = self.contents.len();
        self.contents.extend_from_slice(content);
        self.end_record(key, start)
    }

    /// For [`finish_words`](Self::finish_words).
    #[inline]
    pub(crate) fn push_words(&mut self, key: u64, words: &[u64]) -> Result<()> {
        let start = self.contents.len();
        for word in words {
            self.contents.extend_from_slice(&word.to_ne_bytes());
        }
        self.end_record(key, start)
    }

    fn end_record(&mut self, key: u64, start: usize) -> Result<()> {
        self.keys.push((key, start..self.contents.len()));
        if self.contents.len() + size_of_val(&*self.keys) >= BATCH {
            self.spill().with_context(advice)?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut out = BufWriter::with_capacity(1 << 16, self.file.insert(file));
        let start = self.batches.last().map_or(0, |last| last.end);
        let length = self.contents.len() + HEAD * self.keys.len();
        self.keys.sort_by_key(|it| it.0);
        for (key, content) in self.keys.drain(..) {
            out.write_all(&key.to_ne_bytes())?;
            out.write_all(
                &u32::try_from(content.len())
                    .map_err(io::Error::other)?
                    .to_ne_bytes(),
            )?;
            out.write_all(&self.contents[content])?;
        }
        self.contents.clear();
        self.batches.push(start..start + length as u64);
        out.flush()
    }

    pub(crate) fn finish_words(
        self,
        mut take: impl FnMut(u64, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let mut words = Vec::new();
        self.finish(|key, content| {
            words.clear();
            words.extend(
                content
                    .as_chunks()
                    .0
                    .iter()
                    .map(|it| u64::from_ne_bytes(*it)),
            );
            take(key, &words)
        })
    }

    pub(crate) fn finish(mut self, mut take: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        if self.file.is_some() {
            self.spill().with_context(advice)?;
        }
        let Some(file) = &self.file else {
            self.keys.sort_by_key(|it| it.0);
            return (self.keys.into_iter()).try_for_each(|(key, at)| take(key, &self.contents[at]));
        };
        let capacity = (BATCH / self.batches.len()).clamp(256, 1 << 16);
        let open = |left| BufReader::with_capacity(capacity, Batch { file, left });
        let mut batches: Vec<_> = self.batches.into_iter().map(open).collect();
        let (mut heads, mut content) = (BinaryHeap::new(), Vec::new());
        for (index, batch) in batches.iter_mut().enumerate() {
            heads.extend(head(batch, index)?);
        }
        while let Some(mut first) = heads.peek_mut() {
            let Reverse((key, index, length)) = *first;
            content.resize(length, 0);
            batches[index].read_exact(&mut content)?;
            take(key, &content)?;
            match head(&mut batches[index], index)? {
                Some(next) => *first = next,
                None => _ = PeekMut::pop(first),
            }
        }
        Ok(())
    }
}

pub(super) fn advice() -> String {
    let dir = std::env::temp_dir();
    format!("cannot sort in {dir:?}; set TMPDIR to a folder with room")
}

/// The key of a batch's next record, the batch's index, and the record's length.
fn head(
    batch: &mut impl BufRead,
    index: usize,
) -> io::Result<Option<Reverse<(u64, usize, usize)>>> {
    if batch.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut key, mut length) = ([0; 8], [0; 4]);
    batch.read_exact(&mut key)?;
    batch.read_exact(&mut length)?;
    let (key, length) = (u64::from_ne_bytes(key), u32::from_ne_bytes(length));
    Ok(Some(Reverse((key, index, length as usize))))
}

struct Batch<'a> {
    file: &'a File,
    left: Range<u64>,
}

impl Read for Batch<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = buffer.len().min((self.left.end - self.left.start) as usize);
        let read = self.file.read_at(&mut buffer[..wanted], self.left.start)?;
        self.left.start += read as u64;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_stable_in_memory_and_across_batches() {
        for records in [0, 100, 4 * BATCH / 1000] {
            let record = |at: usize| (at as u64 * 7919 % 61, at.to_le_bytes().repeat(at % 250));
            let mut expected: Vec<_> = (0..records).map(record).collect();
            let (mut sorter, mut sorted) = (Sorter::default(), Vec::new());
            for (key, content) in &expected {
                sorter.push(*key, content).unwrap();
            }
            assert_eq!(sorter.batches.len() > 1, records > 100);
            let take = |key, content: &[u8]| {
                sorted.push((key, content.to_vec()));
                Ok(())
            };
            sorter.finish(take).unwrap();
            expected.sort_by_key(|it| it.0);
            assert!(sorted == expected);
        }
    }
}
