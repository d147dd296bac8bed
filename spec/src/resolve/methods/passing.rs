//! A parameter's *form* is how its method takes or returns it: see [`Passing`]. A parameter that fits no rule
//! keeps its C type.

use super::classes::Classes;
use super::{data, names};
use crate::model::Readable;
use crate::{Count, Direction, Element, Field, Item, Kind, Model, Ownership, Passing};

struct Function<'a, 'b> {
    model: &'a Model,
    classes: &'b Classes<'a>,
    item: &'a Item,
    has_receiver: bool,
}

pub(super) fn of<'a>(model: &'a Model, classes: &Classes<'a>, item: &'a Item) -> Vec<Passing<'a>> {
    let has_receiver = classes.receiver(item).is_some();
    let function = Function {
        model,
        classes,
        item,
        has_receiver,
    };
    let indexes = 0..item.fields().len();
    let mut all: Vec<_> = indexes
        .clone()
        .map(|it| function.single(it).unwrap_or(Passing::Raw))
        .collect();
    for count in indexes {
        let arrays = function.counted_by(count);
        if !arrays.is_empty() {
            all[count] = Passing::Raw;
            let forms = function
                .slices(count, &arrays)
                .or_else(|| function.list(count, &arrays));
            forms
                .into_iter()
                .flatten()
                .for_each(|(index, form)| all[index] = form);
        }
    }
    all
}

impl<'a> Function<'a, '_> {
    fn param(&self, index: usize) -> &'a Field {
        &self.item.fields()[index]
    }

    /// The pointers of a parameter's type, unless a typedef hides one.
    fn pointers(&self, index: usize) -> Option<usize> {
        let ty = &self.param(index).ty;
        Some(ty.pointers.len()).filter(|&it| it == self.model.resolve(ty).pointers.len())
    }

    fn counted_by(&self, count: usize) -> Vec<usize> {
        let is_counted = |index: &usize| {
            matches!(&self.param(*index).count,
                Some(Count::Value(name) | Count::Behind(name)) if *name == self.param(count).name)
        };
        (0..self.item.fields().len()).filter(is_counted).collect()
    }

    /// Whether a reference would be wrong: it cannot lead to device memory, or be returned beside an error.
    fn needs_pointer(&self, index: usize) -> bool {
        let param = self.param(index);
        self.model.meaning(&self.item.name).is_some_and(|meaning| {
            let is_handles = self.classes.of_param(self.item, param).is_some();
            let may_be_on_device =
                meaning.is_append && param.readable != Readable::Yes && !is_handles;
            may_be_on_device || meaning.written_on_failure.contains(&index)
        })
    }

    /// The form of a parameter that is no array.
    fn single(&self, index: usize) -> Option<Passing<'a>> {
        let param = self.param(index);
        if index == 0 && self.has_receiver {
            return Some(Passing::Receiver);
        } else if param.is_chain() {
            return Some(Passing::Null);
        } else if param.count.is_some()
            || param.ownership == Some(Ownership::Releases)
            || self.needs_pointer(index)
        {
            return None;
        }
        let base = self.model.resolve(&param.ty).base;
        match (self.pointers(index)?, param.direction, base.as_str()) {
            (0, ..) => Some(Passing::In(self.input(index)?)),
            (1, Direction::In, "char") => Some(Passing::Text),
            (1, _, "char" | "void") => None,
            (1, Direction::In, _) => Some(Passing::InBehind(self.value(index)?)),
            (1, Direction::InOut, _) if !self.is_only_filled(param) => {
                let is_struct = data::item(self.model, &param.ty)
                    .is_some_and(|it| matches!(it.kind, Kind::Struct(_)));
                is_struct.then_some(Passing::InOut(self.value(index)?))
            }
            (1, ..) | (2, Direction::Out, "char" | "void") => {
                Some(Passing::Out(self.output(index, false)?))
            }
            _ => None,
        }
    }

    /// The spec tags a struct as in and out if the caller only sets its `stype` and `pNext`.
    fn is_only_filled(&self, param: &Field) -> bool {
        let Some(Kind::Struct(it)) = data::item(self.model, &param.ty).map(|it| &it.kind) else {
            return false;
        };
        let mut members = it
            .members
            .iter()
            .skip(if it.is_chainable() { 2 } else { 0 });
        names::is_query(self.item) || members.all(|it| it.direction == Direction::Out)
    }

    /// Arrays whose length the caller gives. At least one must be an input.
    fn slices(&self, count: usize, arrays: &[usize]) -> Option<Vec<(usize, Passing<'a>)>> {
        let first = *arrays
            .iter()
            .find(|&&it| self.param(it).direction != Direction::Out)?;
        if self.param(count).direction != Direction::In {
            return None;
        }
        let mut forms = vec![(count, Passing::Length(first))];
        for &index in arrays {
            if self.pointers(index)? != 1
                || self.needs_pointer(index)
                || self.param(index).ownership.is_some()
            {
                return None;
            }
            let form = match self.param(index).direction {
                Direction::In => Passing::Slice(self.input(index)?, count),
                Direction::InOut => Passing::SliceInOut(self.value(index)?, count),
                Direction::Out => Passing::OutForEach(self.output(index, false)?, first),
            };
            forms.push((index, form));
        }
        Some(forms)
    }

    /// An array that may be null, to ask for its length.
    fn list(&self, count: usize, arrays: &[usize]) -> Option<Vec<(usize, Passing<'a>)>> {
        let &[index] = arrays else { return None };
        let (array, counter) = (self.param(index), self.param(count));
        let fits = matches!(array.count, Some(Count::Behind(_)))
            && array.optional
            && array.direction != Direction::In
            && counter.direction == Direction::InOut
            && !self.needs_pointer(index);
        let element = self.output(index, true).filter(|_| fits)?;
        Some(vec![
            (count, Passing::Count(index)),
            (index, Passing::List(element)),
        ])
    }

    fn input(&self, index: usize) -> Option<Element<'a>> {
        match self.classes.of_param(self.item, self.param(index)) {
            Some(class) => Some(Element::Object(class.handle)),
            None if self.param(index).ty.is("ze_bool_t") => Some(Element::Bool),
            None => self.value(index),
        }
    }

    /// An input that is no handle.
    fn value(&self, index: usize) -> Option<Element<'a>> {
        let ty = &self.param(index).ty;
        let Some(item) = data::item(self.model, ty) else {
            let is_byte = self.model.resolve(ty).base == "void";
            return Some(if is_byte {
                Element::Byte
            } else {
                Element::Data
            });
        };
        match &item.kind {
            Kind::Handle | Kind::Callback(_) => None,
            Kind::Enum(it) if it.flags => Some(Element::Data),
            _ if data::why_uncheckable(self.model, item).is_some() => Some(Element::Data),
            _ => Some(Element::Checked(item)),
        }
    }

    fn output(&self, index: usize, is_list: bool) -> Option<Element<'a>> {
        let param = self.param(index);
        let base = self.model.resolve(&param.ty).base;
        match (self.pointers(index)?, base.as_str()) {
            (1, "char") => return is_list.then_some(Element::Char),
            (1, "void") => return Some(Element::Byte),
            (2, "char") if param.ty.pointers[0] && (is_list || param.count.is_none()) => {
                return Some(Element::String);
            }
            (2, "void") if param.count.is_none() => return Some(Element::Data),
            (1, _) => {}
            _ => return None,
        }
        if param.ty.base == "ze_bool_t" && param.count.is_none() {
            return Some(Element::Bool);
        }
        let Some(class) = self.classes.of_param(self.item, param) else {
            let inner = data::item(self.model, &param.ty);
            return (!inner.is_some_and(|it| data::has_pointer(self.model, it)))
                .then_some(Element::Data);
        };
        // With no receiver, the handle may be another driver's.
        if !self.has_receiver || (param.count.is_some() && !is_list) {
            return Some(Element::Data);
        }
        if let Some(destroyer) = self.classes.destroyer(self.item, index) {
            return Some(Element::Created(class.handle, destroyer));
        }
        // If objects of the class can be destroyed, another object may own this one, unless the driver itself
        // lists it.
        let is_drivers = class.destroyer.is_none()
            || (is_list && class.is_shared && self.predates_its_destroyer(class));
        Some(match is_drivers && param.ownership.is_none() {
            true => Element::Object(class.handle),
            false => Element::Data,
        })
    }

    /// Whether drivers have objects of the class before any program has made one, as with metrics.
    fn predates_its_destroyer(&self, class: &crate::Class<'_>) -> bool {
        class
            .destroyer
            .is_some_and(|it| it.availability.since > class.handle.availability.since)
    }
}
