//! A *metric* is one column of a group. Its *summary* tells how its values add up over executions and tiles.

use std::fmt;

use level_zero::zet;

/// One column of a [`Group`](crate::Group).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    name: String,
    description: String,
    unit: String,
    kind: zet::MetricType,
    summary: Summary,
}

/// How the values of a metric add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Summary {
    /// A count, which is summed over executions and over tiles.
    Sum,
    /// A time, which is summed over executions. Tiles run at once, so the longest of theirs counts.
    Elapsed,
    /// A ratio, a percentage or a rate, which is averaged.
    Mean,
    /// A timestamp, an address or a flag, which does not add up.
    None,
}

impl Metric {
    pub(crate) fn new(properties: &zet::MetricProperties) -> Self {
        let description = properties.description.to_string();
        let (kind, unit) = (properties.metric_type, properties.result_units.to_string());
        Self {
            name: properties.name.to_string(),
            summary: Summary::of(kind, &unit, &description),
            description,
            unit,
            kind,
        }
    }

    /// Such as `GpuTime`. Names vary by GPU.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the driver says that it measures.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Such as `ns`, `bytes` or `percent`.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// Its type, as the driver gives it.
    pub fn kind(&self) -> zet::MetricType {
        self.kind
    }

    /// How its values add up.
    pub fn summary(&self) -> Summary {
        self.summary
    }
}

impl Summary {
    /// Intel's driver gives percentages and frequencies the types of counts, so the type alone does not tell.
    fn of(kind: zet::MetricType, unit: &str, description: &str) -> Self {
        use zet::MetricType as Type;
        let [unit, description] = [unit, description].map(str::to_ascii_lowercase);
        let is_rate = unit == "percent" || ["hz", "bps", "/s"].iter().any(|it| unit.ends_with(it));
        let is_called_mean = ["average", "percentage"]
            .iter()
            .any(|it| description.contains(it));
        match kind {
            Type::RATIO => Self::Mean,
            Type::THROUGHPUT if is_rate => Self::Mean,
            Type::THROUGHPUT => Self::Sum,
            Type::DURATION | Type::EVENT | Type::EVENT_WITH_RANGE => match () {
                () if is_rate || is_called_mean => Self::Mean,
                () if kind == Type::DURATION || unit == "cycles" => Self::Elapsed,
                () => Self::Sum,
            },
            _ => Self::None,
        }
    }
}

/// A value of a metric. The driver's types of 32 bits are widened.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A whole number.
    Integer(u64),
    /// Any other number. It is NaN if the driver's type is newer than this crate.
    Float(f64),
    /// A flag.
    Bool(bool),
}

impl Value {
    /// # Safety
    ///
    /// The member of the union that the type names must have been written.
    pub(crate) unsafe fn new(typed: &zet::TypedValue) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            match typed.type_ {
                zet::ValueType::UINT32 => Self::Integer(typed.value.ui32.into()),
                zet::ValueType::UINT64 => Self::Integer(typed.value.ui64),
                zet::ValueType::FLOAT32 => Self::Float(typed.value.fp32.into()),
                zet::ValueType::FLOAT64 => Self::Float(typed.value.fp64),
                zet::ValueType::BOOL8 => Self::Bool(typed.value.b8 != 0),
                _ => Self::Float(f64::NAN),
            }
        }
    }

    /// It as a number. A flag is 0 or 1.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(it) => it as f64,
            Self::Float(it) => it,
            Self::Bool(it) => it.into(),
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Integer(one), Self::Integer(other)) => Self::Integer(one.saturating_add(other)),
            _ => Self::Float(self.to_f64() + other.to_f64()),
        }
    }

    /// A mean of whole numbers stays a whole number if it is one.
    pub(crate) fn divided_by(self, count: u64) -> Self {
        match self {
            Self::Integer(sum) if sum.is_multiple_of(count.max(1)) => {
                Self::Integer(sum / count.max(1))
            }
            _ => Self::Float(self.to_f64() / count as f64),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(it) => it.fmt(f),
            Self::Float(it) => it.fmt(f),
            Self::Bool(it) => it.fmt(f),
        }
    }
}

#[test]
fn summary_follows_the_type_the_unit_and_the_description() {
    use zet::MetricType as Type;
    for (kind, unit, description, summary) in [
        (Type::DURATION, "ns", "", Summary::Elapsed),
        (Type::EVENT, "cycles", "", Summary::Elapsed),
        (Type::DURATION, "percent", "", Summary::Mean),
        (Type::EVENT, "MHz", "", Summary::Mean),
        (Type::EVENT, "events", "The Average depth", Summary::Mean),
        (Type::EVENT, "threads", "", Summary::Sum),
        (Type::THROUGHPUT, "bytes", "", Summary::Sum),
        (Type::THROUGHPUT, "GBpS", "", Summary::Mean),
        (Type::RATIO, "", "", Summary::Mean),
        (Type::TIMESTAMP, "ns", "", Summary::None),
        (Type::IP, "Address", "", Summary::None),
    ] {
        assert_eq!(
            Summary::of(kind, unit, description),
            summary,
            "{kind} in {unit}"
        );
    }
}
