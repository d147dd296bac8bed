//! Writing the records about hardware metrics. One that finds no room is left out, and the file has the cause.

use std::sync::Arc;

use super::Stream;
use crate::layout::{MAX_TEXT, difference, number, put, record};
use crate::{Command, MetricGroup, Number};

impl Stream {
    /// Records the query of a kernel, or why it has no values. The command must follow.
    pub fn query(
        &mut self,
        command: &Command,
        values: Result<(&Arc<MetricGroup>, impl Iterator<Item = Number>), &Arc<str>>,
    ) -> Option<()> {
        self.make_room_for_names(2);
        let outcome = match &values {
            Ok((group, _)) => self.use_group(group).map(|()| 0)?,
            Err(reason) => self.name(reason)? + 1,
        };
        let (name, append) = (
            self.name(&command.name)?,
            difference(command.append_ns, self.time),
        );
        self.record.clear();
        put(
            &mut self.record,
            [outcome, name, command.thread.into(), append],
        );
        values.into_iter().for_each(|it| self.put_values(it.1));
        self.commit(record::QUERY, self.reserved).then_some(())
    }

    /// Records a sample of a tile.
    pub fn sample(
        &mut self,
        group: &Arc<MetricGroup>,
        (time_ns, tile): (u64, u32),
        address: Option<u64>,
        values: impl Iterator<Item = Number>,
    ) -> Option<()> {
        self.use_group(group)?;
        let address = address.map_or(0, |it| it.saturating_add(1));
        self.record.clear();
        put(
            &mut self.record,
            [difference(time_ns, self.time), tile.into(), address],
        );
        self.put_values(values);
        self.commit(record::SAMPLE, self.reserved).then_some(())
    }

    /// Records that the device has dropped samples.
    pub fn gap(&mut self, time_ns: u64) {
        self.with_text(record::GAP, [difference(time_ns, self.time)], "");
    }

    /// Records which GPU a device is, or is a tile of.
    pub fn device(&mut self, handle: u64, tile: Option<u32>, gpu: &str) {
        self.with_text(
            record::DEVICE,
            [handle, tile.map_or(0, |it| u64::from(it) + 1)],
            gpu,
        );
    }

    /// Records where the code of a kernel starts.
    pub fn code(&mut self, time_ns: u64, address: u64, name: &str) {
        self.with_text(
            record::CODE,
            [difference(time_ns, self.time), address],
            name,
        );
    }

    fn with_text<const N: usize>(&mut self, kind: u8, numbers: [u64; N], text: &str) {
        self.record.clear();
        put(&mut self.record, numbers);
        self.record.extend(text.bytes().take(MAX_TEXT));
        self.commit(kind, self.reserved);
    }

    /// Makes it the group of the values that follow.
    fn use_group(&mut self, group: &Arc<MetricGroup>) -> Option<()> {
        if !self.group.as_ref().is_some_and(|it| Arc::ptr_eq(it, group)) {
            self.record.clear();
            serde_json::to_writer(&mut self.record, &**group).ok()?;
            self.commit(record::METRIC_GROUP, self.reserved)
                .then_some(())?;
            self.group = Some(Arc::clone(group));
        }
        Some(())
    }

    fn put_values(&mut self, values: impl Iterator<Item = Number>) {
        for value in values {
            let (tag, bits) = match value {
                Number::Integer(it) => (number::INTEGER, it),
                Number::Float(it) if f64::from(it as f32) == it => {
                    (number::SINGLE, (it as f32).to_bits().into())
                }
                Number::Float(it) => (number::DOUBLE, it.to_bits()),
            };
            put(&mut self.record, [tag.into(), bits]);
        }
    }
}
