//! Applying `spec/data`: what the spec lacks or gets wrong.

use std::collections::{HashMap, HashSet};

use super::tsv::{Row, rows};
use crate::version::Release;
use crate::{
    Count, Diagnostic, Direction, DriverRelease, Item, Kind, Namespace, Offer, Origin, Ownership,
    Result, Role, Route, Snapshot, Version, read, snake_case,
};

/// From this release on, every entry has to match.
const WRITTEN_FOR: Release = Release {
    version: Version::new(1, 17),
    patch: 24,
};

pub(super) struct Applied {
    pub(super) driver_releases: Vec<DriverRelease>,
    pub(super) stale: Vec<Diagnostic>,
}

pub(super) fn apply(snapshot: &mut Snapshot) -> Result<Applied> {
    let items = &mut snapshot.items;
    let taken: HashSet<&String> = items.iter().flat_map(names).collect();
    let zel = read::overlay(Namespace::Zel, include_str!("../../data/zel.yml"))?;
    let zex = read::overlay(Namespace::Zex, include_str!("../../data/zex.yml"))?;
    let (superseded, own): (Vec<_>, _) = zel
        .into_iter()
        .chain(zex)
        .partition(|it| names(it).any(|name| taken.contains(name)));
    items.extend(own);
    mark_creators(items);

    let by_name = (0..)
        .zip(&*items)
        .map(|(index, item)| (item.name.clone(), index))
        .collect();
    let superseded = superseded.into_iter().map(|item: Item| {
        let message = format!("the spec itself now has `{}`, or a value of it", item.name);
        let stale = Diagnostic::new(message).at(item.location);
        stale.help("remove the entry")
    });
    let mut overlay = Overlay {
        snapshot,
        by_name,
        stale: superseded.collect(),
    };
    overlay.versions()?;
    overlay.arguments()?;
    overlay.extends()?;
    overlay.slots()?;
    overlay.aliases();
    let driver_releases = driver_releases()?;
    overlay.offers(&driver_releases)?;

    let Overlay {
        snapshot,
        mut stale,
        ..
    } = overlay;
    if !must_match(snapshot) {
        stale.clear();
    }
    Ok(Applied {
        driver_releases,
        stale,
    })
}

/// Whether an entry that matches nothing in this snapshot is stale.
pub(super) fn must_match(snapshot: &Snapshot) -> bool {
    snapshot.exact_release() >= WRITTEN_FOR && snapshot.api_version >= snapshot.spec_version
}

/// The names that an item defines in C.
fn names(item: &Item) -> impl Iterator<Item = &String> {
    let enumerators = item.enumerators().iter().map(|it| &it.name);
    [&item.name].into_iter().chain(enumerators)
}

/// The spec tags what a call releases, but not what it creates.
fn mark_creators(items: &mut [Item]) {
    let handles = items.iter().filter(|item| item.name.ends_with("_handle_t"));
    let handles = handles.filter(|item| matches!(item.kind, Kind::Handle | Kind::Alias { .. }));
    let handles: HashSet<String> = handles.map(|item| item.name.clone()).collect();
    for item in items.iter_mut().filter(|item| item.function().is_some()) {
        let words = snake_case(&item.name);
        let says = |verb| words.split('_').any(|word| word == verb);
        if ["get", "enum", "init"].into_iter().any(says) {
            continue;
        }
        let destroys = says("destroy");
        let is_sole = item.fields().len() == 1;
        for field in item
            .fields_mut()
            .iter_mut()
            .filter(|it| it.ownership.is_none())
        {
            let (is_handle, pointers) = (handles.contains(&field.ty.base), field.ty.pointers.len());
            let yields = (is_handle && pointers == 1) || (field.ty.base == "void" && pointers == 2);
            if yields && field.direction != Direction::In {
                field.ownership = Some(Ownership::Creates);
            } else if destroys && is_sole && is_handle && pointers == 0 {
                field.ownership = Some(Ownership::Releases);
            }
        }
    }
}

/// Removes what an overlay builds on a type that this release lacks, and what follows from that.
pub(super) fn drop_unusable(items: &mut Vec<Item>) {
    loop {
        let known: HashSet<String> = items.iter().map(|item| item.name.clone()).collect();
        let before = items.len();
        items.retain(|item| {
            let mut types = item.types().map(|(ty, _)| ty);
            item.namespace.section().is_some()
                || types.all(|ty| ty.primitive().is_some() || known.contains(&ty.base))
        });
        if items.len() == before {
            break;
        }
    }
    let known: HashSet<String> = items.iter().map(|item| item.name.clone()).collect();
    items.retain(|item| match &item.origin {
        Origin::Derived {
            role: Role::Pointer | Role::Params | Role::Callback,
            of,
        } => known.contains(of),
        _ => true,
    });
}

struct Overlay<'a> {
    snapshot: &'a mut Snapshot,
    by_name: HashMap<String, usize>,
    stale: Vec<Diagnostic>,
}

impl Overlay<'_> {
    fn item(&mut self, name: &str) -> Option<&mut Item> {
        self.by_name
            .get(name)
            .map(|&index| &mut self.snapshot.items[index])
    }

    fn unmatched<const N: usize>(&mut self, row: &Row<N>, what: &str) {
        let message = format!("this overlay entry matches nothing: the release has no `{what}`");
        self.stale
            .push(row.error(message).help("correct the entry, or remove it"));
    }

    fn versions(&mut self) -> Result<()> {
        for row in rows!("versions.tsv")? {
            let [name, since, _reason] = row.cells;
            let since = row.parse(since)?;
            match self.item(name) {
                Some(item) => {
                    item.availability.since = since;
                    item.fields_mut()
                        .iter_mut()
                        .for_each(|it| it.availability.since = since);
                }
                None => self.unmatched(&row, name),
            }
        }
        Ok(())
    }

    fn arguments(&mut self) -> Result<()> {
        for row in rows!("arguments.tsv")? {
            let [name, field, fix, _reason] = row.cells;
            let count = fix.strip_prefix("count=").and_then(Count::parse);
            let fields = self.item(name).map(Item::fields_mut).unwrap_or_default();
            let fits = count.as_ref().is_none_or(|count| count.fits(fields));
            let Some(found) = fields.iter_mut().find(|it| it.name == field && fits) else {
                self.unmatched(&row, &format!("{name}.{field}"));
                continue;
            };
            match fix {
                "opaque" => found.count = Some(Count::Unknown),
                "guarded" => found.readable = crate::model::Readable::NotAlways,
                "creates" => found.ownership = Some(Ownership::Creates),
                "releases" => found.ownership = Some(Ownership::Releases),
                "borrows" => found.ownership = None,
                "in" => found.direction = Direction::In,
                "out" => found.direction = Direction::Out,
                "in,out" => found.direction = Direction::InOut,
                "optional" => found.optional = true,
                _ if count.is_some() => found.count = count,
                _ => return Err(row.error(format!("unknown fix `{fix}`"))),
            }
        }
        Ok(())
    }

    fn extends(&mut self) -> Result<()> {
        for row in rows!("extends.tsv")? {
            let [name, base, _reason] = row.cells;
            let has_chain = |item: &mut Item| match &item.kind {
                Kind::Struct(it) => it.is_chainable(),
                _ => item.fields().iter().any(crate::Field::is_chain),
            };
            if !self.item(base).is_some_and(has_chain) {
                self.unmatched(&row, &format!("{base}.pNext"));
                continue;
            }
            match self.item(name).map(|item| &mut item.kind) {
                Some(Kind::Struct(it)) if it.is_chainable() => it.extends.push(base.to_owned()),
                _ => self.unmatched(&row, &format!("{name}.pNext")),
            }
        }
        Ok(())
    }

    fn slots(&mut self) -> Result<()> {
        let release = self.snapshot.exact_release();
        for row in rows!("slots.tsv")? {
            let [first, second, from, _reason] = row.cells;
            let from = Release::parse(from).ok_or_else(|| row.error("expected a release"))?;
            let found = self.snapshot.tables.iter_mut().find_map(|table| {
                let slot = |name| table.functions.iter().position(|it| it == name);
                Some((slot(first)?, slot(second)?, table))
            });
            match found {
                Some((a, b, table)) if release >= from && a > b => table.functions.swap(a, b),
                Some(_) => {}
                None => self.unmatched(&row, &format!("{first}` beside `{second}")),
            }
        }
        Ok(())
    }

    /// An alias is called in place of its function, so it holds only while both take the same.
    fn aliases(&mut self) {
        let items = &mut self.snapshot.items;
        let types = |item: &Item| item.types().map(|(ty, _)| ty.clone()).collect::<Vec<_>>();
        for index in 0..items.len() {
            let Some(name) = items[index].function().and_then(|it| it.alias_of.clone()) else {
                continue;
            };
            let original = self.by_name.get(&name).map(|&index| &items[index]);
            if original.filter(|it| it.function().is_some()).map(types)
                != Some(types(&items[index]))
            {
                let message =
                    format!("the release has no `{name}` with the parameters of this alias");
                self.stale
                    .push(Diagnostic::new(message).at(items[index].location.clone()));
                if let Kind::Function(function) = &mut items[index].kind {
                    function.alias_of = None;
                }
            }
        }
    }

    fn offers(&mut self, releases: &[DriverRelease]) -> Result<()> {
        for row in rows!("intel-gpu-functions.tsv")? {
            let [name, route, first, last] = row.cells;
            let route = match route {
                "table" => Route::Table,
                "name" => Route::Name,
                _ => return Err(row.error("the route is `table` or `name`")),
            };
            let index = |cell| {
                let name = row.parse(cell)?;
                let index = releases.iter().position(|it| it.name == name);
                index.ok_or_else(|| row.error(format!("no driver release {cell}")))
            };
            let offer = Offer {
                route,
                first: index(first)?,
                last: index(last)?,
            };
            // Drivers offer functions before the spec has them, so a row need not match.
            if let Some(Item {
                kind: Kind::Function(function),
                ..
            }) = self.item(name)
            {
                function.offers.push(offer);
            }
        }
        Ok(())
    }
}

fn driver_releases() -> Result<Vec<DriverRelease>> {
    let release = |row: Row<4>| {
        let [name, driver_version, api_version, zet_tracer] = row.cells;
        let number = u32::from_str_radix(driver_version.trim_start_matches("0x"), 16);
        Ok(DriverRelease {
            name: row.parse(name)?,
            driver_version: number.map_err(|_| row.error("expected a hexadecimal number"))?,
            api_version: row.parse(api_version)?,
            zet_tracer: zet_tracer != "removed",
        })
    };
    rows!("intel-gpu-releases.tsv")?
        .into_iter()
        .map(release)
        .collect()
}
