//! A *condition* is what the caller of a method must ensure. A method with no condition is safe.
//!
//! The Rust types of the parameters rule out wild pointers, dead handles and wrong counts. They cannot show
//! whether a number is an address, or whether a call destroys another object. So rules alone make only a query
//! that takes no number safe. Any other function needs a row in `safety.tsv`.

use super::{data, names};
use crate::model::Readable;
use crate::resolve::meaning::follows;
use crate::resolve::tsv::{Row, rows};
use crate::{
    Action, Diagnostic, Element, Field, Item, Kind, Method, Model, Ownership, Passing, Result,
};

const IN_USE: &str = "The device works after the call has returned. Until it has finished, no command list, \
    event, kernel, image or memory that the work uses may be destroyed, reset or changed, and the host \
    must not read what the work writes.";
const UNREVIEWED: &str = "Nobody has yet checked that every call of this function is sound, so the call \
    must meet all of the spec's rules for it.";
const MAY_BLOCK: &str = "No other thread may be in this function, except as the spec allows.";
const NOT_CHECKED: &str = "Each `stype`, `pNext` chain, enum value and fixed string in the inputs must \
    be valid. Only a safe method checks those.";

/// The rows of `safety.tsv`.
pub(super) struct Verdicts(Vec<Row<2>>);

impl Verdicts {
    pub(super) fn read() -> Result<Self> {
        rows!("safety.tsv").map(Self)
    }

    /// The function's own row, or else that of its original.
    fn of(&self, function: &Item) -> Option<&'static str> {
        let find = |is_meant: &dyn Fn(&str) -> bool| {
            let row = self
                .0
                .iter()
                .find(|row| row.cells[0].split(' ').any(is_meant))?;
            Some(row.cells[1])
        };
        find(&|name| name == function.name).or_else(|| find(&|name| follows(function, name)))
    }
}

/// The conditions that name no function. A renamed query would otherwise lose its condition unseen.
pub(in crate::resolve) fn unmatched_rows(model: &Model) -> Result<Vec<Diagnostic>> {
    let mut unmatched = Vec::new();
    for row in Verdicts::read()?
        .0
        .iter()
        .filter(|row| row.cells[1] != "safe")
    {
        let missing = row.cells[0]
            .split(' ')
            .filter(|name| model.get(name).is_none());
        unmatched.extend(missing.map(|name| row.unmatched(name)));
    }
    Ok(unmatched)
}

pub(super) fn add(model: &Model, verdicts: &Verdicts, method: &mut Method<'_>) {
    let function = method.function;
    let params = || function.fields().iter().zip(&method.passing);
    let mut conditions: Vec<_> = params()
        .filter_map(|(param, &form)| of_param(model, param, form))
        .collect();
    if starts_work(model, function) {
        conditions.push(IN_USE.to_owned());
    }
    // A wait must not take the lock, because it would block every other call that takes the lock.
    let waits = function.fields().iter().any(|it| it.name == "timeout");
    if method.takes_turns && waits {
        conditions.push(MAY_BLOCK.to_owned());
    }
    match verdicts.of(function) {
        Some("safe") => {}
        Some(condition) => conditions.push(condition.to_owned()),
        None if !conditions.is_empty() || is_plain_query(model, method) => {}
        None => {
            conditions.push(UNREVIEWED.to_owned());
            method.awaits_review = true;
        }
    }
    if conditions.is_empty() {
        return;
    }

    // The caller vouches for the call, and so may pass chains, and values of a newer spec.
    if params().any(|(param, &form)| needs_check(model, param, form)) {
        conditions.push(NOT_CHECKED.to_owned());
    }
    for (param, form) in function.fields().iter().zip(&mut method.passing) {
        if matches!(form, Passing::Null) && !method.awaits_review {
            *form = Passing::Raw;
            conditions.push(format!("`{}` must be null, or a valid chain.", param.name));
        }
    }
    if std::mem::take(&mut method.takes_turns) && !waits {
        conditions.push(MAY_BLOCK.to_owned());
    }
    method.conditions = conditions;
}

/// Whether the parameter is an enum or a struct that the caller fills in.
fn needs_check(model: &Model, param: &Field, form: Passing<'_>) -> bool {
    use Passing::{In, InBehind, InOut, Slice, SliceInOut};
    match form {
        In(it) | InBehind(it) | InOut(it) | Slice(it, _) | SliceInOut(it, _) => {
            matches!(it, Element::Checked(_)) || !is_no_struct(model, param)
        }
        _ => false,
    }
}

fn starts_work(model: &Model, function: &Item) -> bool {
    model.meaning(&function.name).is_some_and(|it| {
        it.is_append || matches!(it.action, Action::Submit | Action::UpdateCommand)
    })
}

fn is_plain_query(model: &Model, method: &Method<'_>) -> bool {
    let is_plain = |(param, form): (&Field, &Passing<'_>)| match *form {
        Passing::In(Element::Data) => {
            !data::is_integer(model, &param.ty) && is_no_struct(model, param)
        }
        Passing::In(Element::Checked(item)) => matches!(item.kind, Kind::Enum(_)),
        Passing::In(_) | Passing::Receiver | Passing::Null | Passing::Count(_) => true,
        Passing::Out(_) | Passing::List(_) => param.ownership.is_none(),
        _ => false,
    };
    names::is_query(method.function)
        && matches!(method.passing.first(), Some(Passing::Receiver))
        && method
            .function
            .fields()
            .iter()
            .zip(&method.passing)
            .all(is_plain)
}

fn is_no_struct(model: &Model, param: &Field) -> bool {
    !data::item(model, &param.ty).is_some_and(|it| matches!(it.kind, Kind::Struct(_)))
}

fn of_param(model: &Model, param: &Field, form: Passing<'_>) -> Option<String> {
    let name = &param.name;
    let (element, is_input) = match form {
        Passing::Raw if param.ownership == Some(Ownership::Releases) => {
            return Some(format!(
                "`{name}` must be the caller's to release, and not be in use now or later."
            ));
        }
        Passing::Raw => {
            return Some(format!(
                "`{name}` must be valid for all that the driver does with it."
            ));
        }
        Passing::In(it)
        | Passing::InBehind(it)
        | Passing::InOut(it)
        | Passing::Slice(it, _)
        | Passing::SliceInOut(it, _) => (it, true),
        Passing::Out(it) | Passing::OutForEach(it, _) | Passing::List(it) => (it, false),
        Passing::Receiver
        | Passing::Null
        | Passing::Text
        | Passing::Length(_)
        | Passing::Count(_) => return None,
    };
    if is_input
        && matches!(element, Element::Data)
        && let Some(part) =
            data::item(model, &param.ty).and_then(|it| data::why_uncheckable(model, it))
    {
        return Some(format!("`{name}` holds {part}, which must be valid."));
    }
    match param.readable {
        Readable::Unchecked => Some(format!(
            "Nobody has yet checked that the driver uses `{name}` only on the host, and only during the call."
        )),
        Readable::NotAlways if is_input => Some(format!(
            "The driver must take `{name}` as this release of the spec declares it."
        )),
        _ => None,
    }
}
