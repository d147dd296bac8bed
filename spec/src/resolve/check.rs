//! What has to hold before any code is generated. A stored snapshot passes through here too.

use std::collections::{HashMap, HashSet};

use crate::model::is_identifier;
use crate::{
    Constant, Diagnostic, Field, Item, Kind, Location, Model, Origin, Primitive, Result, Snapshot,
    Type,
};

/// Types within types. The spec reaches five.
const MAX_NESTING: usize = 32;
/// The scalars of one struct, arrays unrolled. The largest of the spec has a few thousand.
const MAX_SCALARS: u64 = 1 << 20;
/// Ids of functions, and of types, have 16 bits.
const MAX_ITEMS: usize = 60_000;
/// C compilers need take no more.
const MAX_PARAMETERS: usize = 127;

fn error(location: Option<&Location>, message: String) -> Diagnostic {
    Diagnostic::new(message).at(location.cloned())
}

/// The checks that deriving relies on.
pub(super) fn outline(snapshot: &Snapshot) -> Result<()> {
    if snapshot.items.len() > MAX_ITEMS {
        return Err(error(
            None,
            format!("the spec has more than {MAX_ITEMS} items"),
        ));
    }
    unique_names(&snapshot.items)?;
    for name in ["ze_result_t", "ze_api_version_t"] {
        let is_it = |item: &Item| item.name == name && matches!(item.kind, Kind::Enum(_));
        if !snapshot.items.iter().any(is_it) {
            let missing = error(None, format!("the spec does not define the enum `{name}`"));
            return Err(missing.help("is a file of the section `core` missing?"));
        }
    }
    let functions = snapshot
        .items
        .iter()
        .filter(|item| item.function().is_some());
    let mut unplaced: HashSet<&str> = functions.map(|item| item.name.as_str()).collect();
    let mut slots = snapshot.tables.iter().flat_map(|table| &table.functions);
    match slots.find(|name| !unplaced.remove(name.as_str())) {
        Some(name) => Err(error(
            None,
            format!("`{name}` has a slot, but is no function or has two"),
        )),
        None => Ok(()),
    }
}

pub(super) fn model(model: &Model) -> Result<()> {
    unique_names(model.items())?;
    for item in model.items() {
        unique(
            item.fields()
                .iter()
                .map(|it| (&it.name, it.location.as_ref().or(item.location.as_ref()))),
        )?;
        for (ty, location) in item.types() {
            if ty.primitive().is_none() && !model.get(&ty.base).is_some_and(Item::is_type) {
                let known = model
                    .items()
                    .iter()
                    .filter(|it| it.is_type())
                    .map(|it| &*it.name);
                return Err(
                    error(location, format!("unknown type `{}`", ty.base)).suggest(&ty.base, known)
                );
            }
        }
    }
    let mut nesting = Nesting {
        model,
        done: HashMap::new(),
        open: Vec::new(),
    };
    for item in model.items() {
        nesting.visit(item, Through::Aliases)?;
        nesting.visit(item, Through::Values)?;
    }
    model
        .items()
        .iter()
        .try_for_each(|item| contents(model, item))
}

/// Items and enumerators share C's one scope.
fn unique_names(items: &[Item]) -> Result<()> {
    let names = items.iter().flat_map(|item| {
        let enumerators = item
            .enumerators()
            .iter()
            .map(|it| (&it.name, it.location.as_ref()));
        [(&item.name, item.location.as_ref())]
            .into_iter()
            .chain(enumerators)
    });
    unique(names.clone())?;
    match names
        .into_iter()
        .find(|(name, _)| !name.starts_with("ze") && !name.starts_with("ZE"))
    {
        Some((name, at)) => Err(error(at, format!("the name `{name}` has no namespace"))
            .help("start it with `$x` or `$X`")),
        None => Ok(()),
    }
}

fn unique<'a>(names: impl Iterator<Item = (&'a String, Option<&'a Location>)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, location) in names {
        if !is_identifier(name) {
            return Err(error(
                location,
                format!("the name `{name}` is no identifier"),
            ));
        }
        if let Some(first) = seen.insert(name, location) {
            let duplicate = error(
                location.or(first),
                format!("duplicate definition of `{name}`"),
            );
            return Err(match first.filter(|_| location.is_some()) {
                Some(Location { file, line }) => {
                    duplicate.help(format!("the first is at {file}:{line}"))
                }
                None => duplicate,
            });
        }
    }
    Ok(())
}

fn contents(model: &Model, item: &Item) -> Result<()> {
    let fail = |why: &str| {
        Err(error(
            item.location.as_ref(),
            format!("`{}` {why}", item.name),
        ))
    };
    for field in item.fields() {
        let location = field.location.as_ref().or(item.location.as_ref());
        let is_array = field.length.is_some() && !matches!(item.kind, Kind::Struct(_));
        // C gives a struct with no members neither a size nor a way to be passed.
        let is_empty = item.origin == Origin::Spec
            && matches!(kind_of(model, &field.ty), Some(Kind::Struct(it)) if it.members.is_empty());
        if is_array || is_empty || model.resolve(&field.ty).is("void") {
            return Err(error(
                location,
                format!("`{}` cannot have the type `{}`", field.name, field.ty),
            ));
        }
        if field
            .count
            .as_ref()
            .is_some_and(|count| !count.fits(item.fields()))
        {
            return Err(error(
                location,
                format!("`{}` is counted by no integer", field.name),
            ));
        }
    }
    match &item.kind {
        Kind::Constant(Constant::Text(text)) if text.contains('\0') => fail("holds a NUL"),
        Kind::Struct(it) if it.union && it.members.is_empty() => fail("is a union with no members"),
        Kind::Struct(it) if it.is_chainable() && !is_32_bits(model, &it.members[0]) => {
            fail("has an `stype` that is no enum")
        }
        Kind::Struct(it)
            if !it
                .stypes
                .iter()
                .all(|name| it.is_chainable() && model.value(name).is_some()) =>
        {
            fail("has an unknown structure type")
        }
        Kind::Function(it) if it.signature.params.len() > MAX_PARAMETERS => {
            fail(&format!("has more than {MAX_PARAMETERS} parameters"))
        }
        Kind::Function(it)
            if matches!(kind_of(model, &it.signature.returns), Some(Kind::Struct(_))) =>
        {
            fail("returns a struct by value, which tracing cannot carry")
        }
        Kind::Preset(preset) => {
            let Some(Kind::Struct(target)) = kind_of(model, &preset.ty) else {
                return fail("has no struct as its base");
            };
            let holds = |(name, &value): (&String, &u64)| {
                target
                    .members
                    .iter()
                    .any(|it| it.name == *name && fits(model, it, value))
            };
            match preset.values.iter().find(|&entry| !holds(entry)) {
                Some((name, _)) => fail(&format!(
                    "sets `{name}`, which is missing or cannot hold that"
                )),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// What a type is, unless it is a pointer or a primitive.
fn kind_of<'a>(model: &'a Model, ty: &Type) -> Option<&'a Kind> {
    let ty = model.resolve(ty);
    model
        .get(&ty.base)
        .filter(|_| ty.pointers.is_empty())
        .map(|item| &item.kind)
}

fn is_32_bits(model: &Model, field: &Field) -> bool {
    let is_enum = matches!(kind_of(model, &field.ty), Some(Kind::Enum(_)));
    field.length.is_none() && (is_enum || model.resolve(&field.ty).is("uint32_t"))
}

fn fits(model: &Model, field: &Field, value: u64) -> bool {
    let ty = model.resolve(&field.ty);
    let bits = match ty.primitive() {
        _ if field.length.is_some() || !ty.pointers.is_empty() => 0,
        _ if is_32_bits(model, field) => 32,
        Some(Primitive::Unsigned(bits)) => bits,
        Some(Primitive::Signed(bits)) => bits - 1,
        Some(Primitive::Int | Primitive::UnsignedInt | Primitive::Size) => 31,
        _ => 0,
    };
    u128::from(value) >> bits == 0
}

/// The two ways in which a type must not reach itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Through {
    /// By containing itself, which would make its size infinite.
    Values,
    /// By naming itself in a typedef or a callback, which could never be resolved.
    Aliases,
}

struct Nesting<'a> {
    model: &'a Model,
    done: HashMap<(&'a str, Through), Extent>,
    open: Vec<&'a str>,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    scalars: u64,
}

impl<'a> Nesting<'a> {
    fn visit(&mut self, item: &'a Item, through: Through) -> Result<Extent> {
        let (name, here) = (item.name.as_str(), item.location.as_ref());
        if !matches!(
            (&item.kind, through),
            (Kind::Alias { .. }, _)
                | (Kind::Struct(_), Through::Values)
                | (Kind::Callback(_), Through::Aliases)
        ) {
            return Ok(Extent {
                depth: 0,
                scalars: 1,
            });
        }
        if let Some(&extent) = self.done.get(&(name, through)) {
            return Ok(extent);
        }
        if let Some(start) = self.open.iter().position(|open| *open == name) {
            let path = format!("{} → {name}", self.open[start..].join(" → "));
            return Err(error(here, format!("`{name}` holds itself: {path}")).help("use a pointer"));
        }
        let too_deep = || {
            error(
                here,
                format!("`{name}` nests deeper than {MAX_NESTING} types"),
            )
        };
        if self.open.len() > MAX_NESTING {
            return Err(too_deep());
        }

        self.open.push(name);
        let mut extent = Extent::default();
        let mut fields = item.fields().iter();
        for (ty, location) in item.types() {
            let inner = self.model.get(&ty.base);
            let inner =
                match inner.filter(|_| through == Through::Aliases || ty.pointers.is_empty()) {
                    Some(inner) => self.visit(inner, through)?,
                    None => Extent {
                        depth: 0,
                        scalars: 1,
                    },
                };
            let elements = match fields.next().and_then(|field| field.length.as_ref()) {
                Some(length) => self.model.length(length).ok_or_else(|| {
                    let crate::Length::Constant(name) = length else {
                        unreachable!("a number is known")
                    };
                    error(
                        location,
                        format!("unknown constant `{name}` as the length of an array"),
                    )
                })?,
                None => 1,
            };
            extent.depth = extent.depth.max(inner.depth + 1);
            extent.scalars = extent
                .scalars
                .saturating_add(elements.saturating_mul(inner.scalars.max(1)));
        }
        self.open.pop();

        if extent.depth > MAX_NESTING {
            return Err(too_deep());
        }
        if extent.scalars > MAX_SCALARS {
            return Err(error(
                here,
                format!("`{name}` holds more than {MAX_SCALARS} values"),
            ));
        }
        self.done.insert((name, through), extent);
        Ok(extent)
    }
}
