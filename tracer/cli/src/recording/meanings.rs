//! What the functions of a recording's schema mean. The schema may be of another spec release than this build.

use level_zero::ApiId;
use level_zero::api::{Action, Purpose};
use zetrace_format::{Call, Function, Schema, Value};

/// What this build knows of one function of a schema.
#[derive(Clone, Copy)]
pub(crate) struct Meaning(Option<ApiId>);

impl Meaning {
    /// One for each function of the schema.
    pub(crate) fn all(schema: &Schema) -> Vec<Self> {
        let mut own = ApiId::ALL.iter();
        let meaning = |function: &Function| {
            // Most recordings have this build's own schema.
            let same = own.next().copied().filter(|it| it.name() == function.name);
            Self(same.or_else(|| ApiId::from_name(&function.name)))
        };
        schema.functions.iter().map(meaning).collect()
    }

    pub(crate) fn is(self, id: ApiId) -> bool {
        self.0 == Some(id)
    }

    #[inline]
    pub(crate) fn action(self) -> Action {
        self.0.map_or(Action::Unknown, |it| it.meaning().action())
    }

    /// Whether it hands work to a command list or a queue.
    #[inline]
    pub(crate) fn appends_or_submits(self) -> bool {
        self.0.is_none_or(|it| it.meaning().is_append()) || self.action() == Action::Submit
    }

    /// Whether it asks for a status or waits.
    #[inline]
    pub(crate) fn waits(self) -> bool {
        matches!(self.action(), Action::QueryStatus | Action::Synchronize)
    }

    /// The name of the parameter with this purpose.
    pub(crate) fn param(self, purpose: Purpose) -> Option<&'static str> {
        Some(self.0?.meaning().param(purpose)?.name())
    }

    /// The handle that a call has for this purpose, unless that is null.
    pub(crate) fn handle(self, call: &Call<'_>, purpose: Purpose) -> Option<u64> {
        number(call, self.param(purpose)?).filter(|&it| it != 0)
    }
}

/// The argument with this name.
pub(crate) fn argument<'a>(call: &Call<'a>, name: &str) -> Option<Value<'a>> {
    call.arguments().find(|it| it.0.name == name)?.1
}

/// The argument with this name, if it is a number or a handle.
pub(crate) fn number(call: &Call<'_>, name: &str) -> Option<u64> {
    scalar(&argument(call, name)?)
}

pub(crate) fn scalar(value: &Value<'_>) -> Option<u64> {
    match value {
        Value::Scalar(_, number) => Some(*number),
        _ => None,
    }
}

/// The member with this name, if the value is a struct.
pub(crate) fn member<'v, 'a>(value: &'v Value<'a>, name: &str) -> Option<&'v Value<'a>> {
    let Value::Struct(_, members) = value else {
        return None;
    };
    members.iter().find(|it| it.0.name == name).map(|it| &it.1)
}
