//! Applying `spec/data`: what the spec lacks or gets wrong.

use std::collections::{HashMap, HashSet};

use super::tsv::{Row, rows};
use super::{extends, twins};
use crate::version::Release;
use crate::{
    Count, Diagnostic, Direction, DriverRelease, Item, Kind, Namespace, Offer, Origin, Ownership,
    Result, Role, Route, Snapshot, read, snake_case,
};

pub(super) struct Applied {
    pub(super) driver_releases: Vec<DriverRelease>,
    pub(super) stale: Vec<Diagnostic>,
    /// Entries that the release has made needless. They are passed over.
    pub(super) redundant: Vec<Diagnostic>,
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
        Diagnostic::new(message).at(item.location)
    });
    let mut idle = extends::apply(items)?;
    idle.redundant.extend(superseded);
    let mut overlay = Overlay {
        snapshot,
        by_name,
        stale: idle.stale,
    };
    overlay.versions()?;
    overlay.arguments()?;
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
        idle.redundant.clear();
    }
    Ok(Applied {
        driver_releases,
        stale,
        redundant: idle.redundant,
    })
}

/// Whether an entry that matches nothing in this snapshot is stale.
pub(super) fn must_match(snapshot: &Snapshot) -> bool {
    !snapshot.predates_overlays() && snapshot.api_version >= snapshot.spec_version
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
        self.stale.push(row.unmatched(what));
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

    fn heir(&self, original: &str, field: &str) -> Option<String> {
        let get = |name: &str| Some(&self.snapshot.items[*self.by_name.get(name)?]);
        Some(twins::heir(get, original, field)?.name.clone())
    }

    fn arguments(&mut self) -> Result<()> {
        let rows = rows!("arguments.tsv")?;
        // What a twin inherits comes first, so that its own rows overrule that.
        let inherited = rows
            .iter()
            .filter_map(|row| Some((row, Some(self.heir(row.cells[0], row.cells[1])?))));
        let inherited: Vec<_> = inherited.collect();
        for (row, heir) in inherited
            .into_iter()
            .chain(rows.iter().map(|row| (row, None)))
        {
            let [name, field, fix, _reason] = row.cells;
            let name = heir.as_deref().unwrap_or(name);
            let count = fix.strip_prefix("count=").and_then(Count::parse);
            let fields = self.item(name).map(Item::fields_mut).unwrap_or_default();
            let fits = count.as_ref().is_none_or(|count| count.fits(fields));
            let Some(found) = fields.iter_mut().find(|it| it.name == field && fits) else {
                if heir.is_none() {
                    self.unmatched(row, &format!("{name}.{field}"));
                }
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
    ///
    /// Drivers offer functions before the spec has them. Until then, the alias is a plain function.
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
                if original.is_some() {
                    let message = format!("`{name}` does not have the parameters of this alias");
                    let stale = Diagnostic::new(message).at(items[index].location.clone());
                    self.stale.push(stale.help("remove `alias_of`"));
                }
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
