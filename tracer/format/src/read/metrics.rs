//! The records about hardware metrics.

use std::sync::Arc;

use crate::layout::{Cursor, number, record};
use crate::{MetricEvent, MetricGroup, MetricValues, Number};

/// What a thread's later records refer to.
#[derive(Debug, Default)]
pub(super) struct MetricReader {
    group: Option<Arc<MetricGroup>>,
    event: Option<MetricEvent>,
}

impl MetricReader {
    /// That of the last record, if it had one.
    pub(super) fn event(&self) -> Option<&MetricEvent> {
        self.event.as_ref()
    }

    /// A record that changes the group may be in a part that is lost.
    pub(super) fn forget_group(&mut self) {
        self.group = None;
    }

    /// It gives `None` if the record is broken. Values whose group is lost give no event.
    #[inline(never)]
    pub(super) fn read(
        &mut self,
        kind: u8,
        mut bytes: Cursor<'_>,
        names: &[Arc<str>],
        time: u64,
    ) -> Option<()> {
        let named = |index: usize| names.get(index).map_or_else(|| "?".into(), Arc::clone);
        let small = |number: u64| u32::try_from(number).ok();
        let text = |bytes: Cursor<'_>| String::from_utf8_lossy(bytes.0).into_owned();
        self.event = match kind {
            record::METRIC_GROUP => {
                self.group = Some(Arc::new(serde_json::from_slice(bytes.0).ok()?));
                None
            }
            record::QUERY => {
                let (outcome, name) = (bytes.index()?, named(bytes.index()?));
                let (thread, append_ns) = (small(bytes.number()?)?, bytes.time(time)?);
                let values = match outcome.checked_sub(1) {
                    Some(reason) => Err(named(reason)),
                    None => self
                        .values(bytes)?
                        .ok_or_else(|| "its record is damaged".into()),
                };
                Some(MetricEvent::Query {
                    name,
                    thread,
                    append_ns,
                    values,
                })
            }
            record::SAMPLE => {
                let (time_ns, tile) = (bytes.time(time)?, small(bytes.number()?)?);
                let address = bytes.number()?.checked_sub(1);
                self.values(bytes)?.map(|values| MetricEvent::Sample {
                    time_ns,
                    tile,
                    address,
                    values,
                })
            }
            record::GAP => Some(MetricEvent::Gap {
                time_ns: bytes.time(time)?,
            }),
            record::DEVICE => Some(MetricEvent::Device {
                handle: bytes.number()?,
                tile: small(bytes.number()?)?.checked_sub(1),
                gpu: text(bytes),
            }),
            record::CODE => Some(MetricEvent::Code {
                time_ns: bytes.time(time)?,
                address: bytes.number()?,
                name: text(bytes),
            }),
            _ => None,
        };
        Some(())
    }

    fn values(&self, mut bytes: Cursor<'_>) -> Option<Option<MetricValues>> {
        let Some(group) = self.group.clone() else {
            return Some(None);
        };
        let mut numbers = Vec::with_capacity(group.metrics.len());
        while let Some(tag) = bytes.byte() {
            numbers.push(match tag {
                number::INTEGER => Number::Integer(bytes.number()?),
                number::SINGLE => {
                    Number::Float(f32::from_bits(bytes.number()?.try_into().ok()?).into())
                }
                number::DOUBLE => Number::Float(f64::from_bits(bytes.number()?)),
                _ => return None,
            });
        }
        (numbers.len() == group.metrics.len()).then_some(Some(MetricValues { group, numbers }))
    }
}
