//! Comparing structs and signatures.

use std::collections::{HashMap, HashSet};

use level_zero_spec::{
    Count, Direction, Field, Item, Kind, Ownership, Primitive, Signature, Struct, Type,
};

use super::items::{Comparison, number, topic};
use super::layout::Side;
use super::report::Impact::{Addition, Break, Compatible};
use super::report::{Topic, code, list};

impl Comparison<'_> {
    /// Tells whether the layout changed.
    pub(super) fn structure(&mut self, items: [&Item; 2], old: &Struct, new: &Struct) -> bool {
        let name = items[1].name.as_str();
        let [a, b] = [self.old.layout(old), self.new.layout(new)];
        let line = (Break, Topic::Structs, name);
        let resized = self.report.change(line, "size", [a.size, b.size])
            | self.report.change(line, "alignment", [a.align, b.align]);

        let stypes = [(old, &self.old), (new, &self.new)].map(|(it, side)| {
            let values = it.stypes.iter().map(|name| side.model.value(name));
            values.flatten().collect::<HashSet<_>>()
        });
        let impact = match stypes[0].is_subset(&stypes[1]) {
            true => Compatible,
            false => Break,
        };
        let stypes = [(old, &self.old), (new, &self.new)].map(|(it, side)| {
            let value = |name| side.model.value(name).map(number).unwrap_or_default();
            list(it.stypes.iter().map(|it| format!("{it} = {}", value(it))))
        });
        self.report
            .change((impact, Topic::Structs, name), "stype", stypes);
        let bases = [old, new].map(|it| list(&it.extends));
        self.report
            .change((Compatible, Topic::Structs, name), "extends", bases);

        let has_room = old.union && new.union && !resized;
        resized | self.fields(items, Topic::Members, [&a.offsets, &b.offsets], has_room)
    }

    pub(super) fn signature(&mut self, items: [&Item; 2], old: &Signature, new: &Signature) {
        let (topic, name) = (topic(items[1]), items[1].name.as_str());
        self.ty(topic, name, "return type", [&old.returns, &new.returns]);
        let conventions = [old, new].map(|it| if it.stdcall { "stdcall" } else { "C" });
        self.report
            .change((Break, topic, name), "calling convention", conventions);
        let [a, b] = [old, new].map(|it| Vec::from_iter(0..it.params.len() as u64));
        self.fields(items, Topic::Parameters, [&a, &b], false);
    }

    /// Tells whether anything broke. `places` are offsets of members, or positions of parameters.
    fn fields(
        &mut self,
        items: [&Item; 2],
        topic: Topic,
        places: [&[u64]; 2],
        has_room: bool,
    ) -> bool {
        let [old, new] = items.map(Item::fields);
        let path = |field: &Field| format!("{}.{}", items[1].name, field.name);
        let place = match topic {
            Topic::Members => "offset",
            _ => "position",
        };
        let pairs = self.pair(old, new);
        let kept: HashSet<_> = pairs.iter().flatten().collect();
        let mut broken = kept.len() < old.len();
        for (_, field) in old
            .iter()
            .enumerate()
            .filter(|(index, _)| !kept.contains(index))
        {
            self.report.add(Break, topic, &path(field), "removed");
        }
        for ((field, &at), &before) in new.iter().zip(places[1]).zip(&pairs) {
            let name = path(field);
            let Some(before) = before else {
                // Even in what was padding, a new member is read from callers that never set it.
                let impact = if has_room { Addition } else { Break };
                let length = self.new.length(field).map(|it| format!("[{it}]"));
                let ty = code(format!("{}{}", field.ty, length.unwrap_or_default()));
                let text = format!("added, {ty} at {place} {at}");
                self.report.add(impact, topic, &name, text);
                broken |= !has_room;
                continue;
            };
            let (was, line) = (&old[before], (Break, topic, name.as_str()));
            let lengths = [self.old.length(was), self.new.length(field)];
            let lengths = lengths.map(|it| it.map_or("none".to_owned(), |it| it.to_string()));
            broken |= self.report.change(line, place, [places[0][before], at])
                | self.report.change(line, "array length", lengths)
                | self.ty(topic, &name, "type", [&was.ty, &field.ty]);

            let (line, both) = ((Compatible, topic, name.as_str()), [was, field]);
            if was.name != field.name {
                self.report
                    .change(line, "name", both.map(|it| code(&it.name)));
            }
            self.report.change(line, "direction", both.map(direction));
            self.report
                .change(line, "optional", both.map(|it| it.optional));
            self.report.change(line, "count", both.map(count));
            self.report.change(line, "ownership", both.map(ownership));
            self.availability(topic, &name, both.map(|it| it.availability), Some(items));
            self.replacement(topic, &name, both.map(|it| &it.replacement));
        }
        broken
    }

    /// The old index of each new field: that of its name, or its own if it was only renamed.
    fn pair(&self, old: &[Field], new: &[Field]) -> Vec<Option<usize>> {
        let before: HashMap<_, _> = old.iter().map(|it| &it.name).zip(0..).collect();
        let after: HashSet<_> = new.iter().map(|it| &it.name).collect();
        let index = |(index, field): (usize, &Field)| {
            let renamed = |was: &Field| {
                !after.contains(&was.name)
                    && self.old.length(was) == self.new.length(field)
                    && self.is_same(&was.ty, &field.ty)
            };
            let by_place = || old.get(index).is_some_and(renamed).then_some(index);
            before.get(&field.name).copied().or_else(by_place)
        };
        new.iter().enumerate().map(index).collect()
    }

    /// Compares two types through their typedefs, and tells whether the change is a break.
    pub(super) fn ty(&mut self, topic: Topic, name: &str, what: &str, types: [&Type; 2]) -> bool {
        let [old, new] = types;
        if !self.is_same(old, new) {
            let spelt = [spell(&self.old, old), spell(&self.new, new)];
            self.report.change((Break, topic, name), what, spelt);
            return true;
        }
        if old != new {
            self.report
                .change((Compatible, topic, name), what, types.map(code));
        }
        let held = self.new.model.resolve(new);
        let is_struct = matches!(self.new.kind(&held), Some(Kind::Struct(_)));
        let relaid = is_struct && held.pointers.is_empty() && self.item(&held.base);
        if relaid {
            let text = format!("the layout of its {what} {} changed", code(new));
            self.report.add(Break, topic, name, text);
        }
        relaid
    }

    /// Whether they differ at most in `const`, in typedefs, or as an enum does from its integer.
    fn is_same(&self, old: &Type, new: &Type) -> bool {
        let (old, new) = (self.old.model.resolve(old), self.new.model.resolve(new));
        let primitive = |side: &Side<'_>, ty: &Type| match (ty.primitive(), side.kind(ty)) {
            (Some(Primitive::UnsignedInt), _) | (_, Some(Kind::Enum(_))) => {
                Some(Primitive::Unsigned(32))
            }
            (Some(Primitive::Int), _) => Some(Primitive::Signed(32)),
            (primitive, _) => primitive,
        };
        // Two enums are equally wide, but give the same number different meanings.
        let same_base = match old.primitive().or(new.primitive()) {
            Some(_) => primitive(&self.old, &old) == primitive(&self.new, &new),
            None => old.base == new.base,
        };
        same_base && old.pointers.len() == new.pointers.len()
    }
}

/// A type, and what it stands for if it is a typedef.
fn spell(side: &Side<'_>, ty: &Type) -> String {
    match side.model.resolve(ty) {
        resolved if resolved == *ty => code(ty),
        resolved => format!("{} ({})", code(ty), code(resolved)),
    }
}

fn direction(field: &Field) -> &'static str {
    match field.direction {
        Direction::In => "in",
        Direction::Out => "out",
        Direction::InOut => "in,out",
    }
}

fn count(field: &Field) -> String {
    match &field.count {
        None => "none".to_owned(),
        Some(Count::Fixed(count)) => count.to_string(),
        Some(Count::Value(name)) => code(name),
        Some(Count::Behind(name)) => code(format!("*{name}")),
        Some(Count::Unknown) => "unknown".to_owned(),
        other => unreachable!("the diff does not know {other:?}"),
    }
}

fn ownership(field: &Field) -> &'static str {
    match field.ownership {
        None => "borrows",
        Some(Ownership::Creates) => "creates",
        Some(Ownership::Releases) => "releases",
        other => unreachable!("the diff does not know {other:?}"),
    }
}
