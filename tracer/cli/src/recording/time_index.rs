//! Finding what held at a given time, among more changes than fit in memory.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::sorter::advice;

/// The entries of a block.
const BLOCK: usize = 256;
/// The entries that stay in memory. Later blocks go to a temporary file with no name.
const IN_MEMORY: usize = 1 << 18;
/// The blocks of that file that are kept once they have been read.
const CACHED: usize = 64;

/// A time, and the `N` words that hold from then on.
type Entry<const N: usize> = (u64, [u64; N]);

enum Block<const N: usize> {
    InMemory(Rc<[Entry<N>]>),
    InFile { offset: u64, entries: usize },
}

/// Series of entries, such as one for each thread. The entries of a series must come in the order of time.
#[derive(Default)]
pub(crate) struct TimeIndex<const N: usize> {
    /// By series, and the time of the first entry.
    blocks: BTreeMap<(u64, u64), Block<N>>,
    /// The series and the entries of the block that is being filled.
    open: (u64, Vec<Entry<N>>),
    entries: usize,
    file: Option<File>,
    file_length: u64,
    cache: HashMap<u64, Rc<[Entry<N>]>>,
    cursor: Cursor<N>,
}

/// The last answer, since the next question is mostly about a slightly later time.
#[derive(Default)]
struct Cursor<const N: usize> {
    series: u64,
    /// The block, and the times that it answers for.
    entries: Rc<[Entry<N>]>,
    times: Range<u64>,
    index: usize,
    /// That entry, and the time of the next.
    answer: Option<(Entry<N>, u64)>,
}

impl<const N: usize> TimeIndex<N> {
    pub(crate) fn push(&mut self, series: u64, time_ns: u64, words: [u64; N]) -> Result<()> {
        if self.open.0 != series || self.open.1.len() == BLOCK {
            self.close_block().with_context(advice)?;
        }
        (self.open.0, self.cursor.times, self.cursor.answer) = (series, 0..0, None);
        self.open.1.push((time_ns, words));
        Ok(())
    }

    /// The last entry of the series that is not later than `time_ns`.
    #[inline(always)]
    pub(crate) fn at(&mut self, series: u64, time_ns: u64) -> Result<Option<Entry<N>>> {
        match self.cursor.answer {
            Some((entry, until_ns))
                if self.cursor.series == series && (entry.0..until_ns).contains(&time_ns) =>
            {
                Ok(Some(entry))
            }
            _ => self.search(series, time_ns),
        }
    }

    fn search(&mut self, series: u64, time_ns: u64) -> Result<Option<Entry<N>>> {
        let is_near = self.cursor.series == series && self.cursor.times.contains(&time_ns);
        if !is_near && !self.seek(series, time_ns).with_context(advice)? {
            return Ok(None);
        }
        let Cursor {
            entries,
            index,
            times,
            answer,
            ..
        } = &mut self.cursor;
        let is_due = |index: usize| entries.get(index).is_some_and(|it| it.0 <= time_ns);
        *index += usize::from(is_due(*index + 1));
        if !is_due(*index) || is_due(*index + 1) {
            // A damaged recording can give times in any order.
            *index = entries.partition_point(|it| it.0 <= time_ns).max(1) - 1;
        }
        *answer = Some((
            entries[*index],
            entries.get(*index + 1).map_or(times.end, |it| it.0),
        ));
        Ok(Some(entries[*index]))
    }

    /// Moves the cursor to the block for this time, and tells whether there is one.
    fn seek(&mut self, series: u64, time_ns: u64) -> io::Result<bool> {
        self.close_block()?;
        let Some((&(_, first_ns), block)) = self
            .blocks
            .range((series, 0)..=(series, time_ns))
            .next_back()
        else {
            return Ok(false);
        };
        let entries = match *block {
            Block::InMemory(ref entries) => Rc::clone(entries),
            Block::InFile { offset, entries } => {
                if !self.cache.contains_key(&offset) {
                    let block = self.read_block(offset, entries)?;
                    if self.cache.len() == CACHED {
                        self.cache.clear();
                    }
                    self.cache.insert(offset, block);
                }
                Rc::clone(&self.cache[&offset])
            }
        };
        let mut later = self
            .blocks
            .range((series, time_ns.saturating_add(1))..=(series, u64::MAX));
        let times = first_ns..later.next().map_or(u64::MAX, |(start, _)| start.1);
        self.cursor = Cursor {
            series,
            entries,
            times,
            index: 0,
            answer: None,
        };
        Ok(true)
    }

    fn close_block(&mut self) -> io::Result<()> {
        let Some(&(first_ns, _)) = self.open.1.first() else {
            return Ok(());
        };
        let entries: Rc<[_]> = self.open.1.drain(..).collect();
        self.entries += entries.len();
        let block = match self.entries > IN_MEMORY {
            true => self.write_block(&entries)?,
            false => Block::InMemory(entries),
        };
        self.blocks.insert((self.open.0, first_ns), block);
        Ok(())
    }

    fn write_block(&mut self, entries: &[Entry<N>]) -> io::Result<Block<N>> {
        let mut bytes = Vec::with_capacity(entries.len() * (N + 1));
        for (time_ns, words) in entries {
            bytes.push(time_ns.to_ne_bytes());
            bytes.extend(words.map(u64::to_ne_bytes));
        }
        let (file, offset) = (
            self.file.take().map_or_else(tempfile::tempfile, Ok)?,
            self.file_length,
        );
        self.file
            .insert(file)
            .write_all_at(bytes.as_flattened(), offset)?;
        self.file_length += 8 * bytes.len() as u64;
        let entries = entries.len();
        Ok(Block::InFile { offset, entries })
    }

    fn read_block(&self, offset: u64, entries: usize) -> io::Result<Rc<[Entry<N>]>> {
        let mut bytes = vec![[0; 8]; entries * (N + 1)];
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        file.read_exact_at(bytes.as_flattened_mut(), offset)?;
        let entry = |words: &[[u8; 8]]| {
            let word = |index: usize| u64::from_ne_bytes(words[index]);
            (word(0), std::array::from_fn(|index| word(index + 1)))
        };
        Ok(bytes.chunks(N + 1).map(entry).collect())
    }
}

#[test]
fn each_time_finds_the_last_entry_of_its_series_in_memory_and_in_the_file() {
    let (mut index, count) = (TimeIndex::default(), IN_MEMORY as u64 * 2 / 3);
    for series in [7, 3] {
        (1..=count).for_each(|it| index.push(series, it * 10, [it + series]).unwrap());
    }
    assert!(index.file.is_some());
    for step in (0..count + 50)
        .step_by(97)
        .chain((0..count).rev().step_by(4099))
    {
        for (series, time) in [(7, step * 10), (3, step * 10 + 9), (3, step * 10 + 3)] {
            let last = step.min(count);
            let expected = (step > 0).then_some((last * 10, [last + series]));
            assert_eq!(index.at(series, time).unwrap(), expected);
        }
    }
    assert_eq!(index.at(5, 100).unwrap(), None);
}
