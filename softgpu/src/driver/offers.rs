//! Which functions a persona has, in its tables and by name.

use level_zero_api::{ApiId, Namespace, OfferRoute, RawFn, Table, ze};

use crate::handles::Header;
use crate::persona::Persona;

pub(crate) struct Offers {
    in_tables: Vec<Option<RawFn>>,
    by_name: Vec<Option<RawFn>>,
}

impl Offers {
    pub(crate) fn new(offered: impl Fn(ApiId, OfferRoute) -> Option<RawFn>) -> Self {
        let all = |route| ApiId::ALL.iter().map(|id| offered(*id, route)).collect();
        Self {
            in_tables: all(OfferRoute::Table),
            by_name: all(OfferRoute::Name),
        }
    }

    pub(crate) fn in_table(&self, id: ApiId) -> Option<RawFn> {
        self.in_tables[id.index()]
    }

    pub(crate) fn by_name(&self, id: ApiId) -> Option<RawFn> {
        self.by_name[id.index()]
    }

    /// The four `*_dditable_driver_t` with which every handle starts. They live for ever.
    pub(super) fn handle_header(&self, persona: &Persona) -> Header {
        // A newer loader has more tables and more slots, and must find them null.
        const SPARE: usize = 64;
        fn leak(words: impl Iterator<Item = usize>, spare: usize) -> usize {
            let words: Vec<_> = words.chain([spare; SPARE]).collect();
            words.leak().as_ptr().expose_provenance()
        }
        let empty = leak([].into_iter(), 0);
        [
            Namespace::Ze,
            Namespace::Zet,
            Namespace::Zes,
            Namespace::Zer,
        ]
        .map(|namespace| {
            let slot = |id: &ApiId| self.in_table(*id).map_or(0, |it| it as usize);
            let tables = Table::all().filter(|table| table.namespace() == namespace);
            let tables = tables.map(|table| leak(table.functions().iter().map(slot), 0));
            // The version of the tables, past which a loader calls nothing, and then `isValidFlag`.
            let mut start = [0; 8];
            let version = ze::ApiVersion::from(persona.release.api_version());
            start[..4].copy_from_slice(&version.0.to_ne_bytes());
            start[4] = 1;
            let start = start
                .as_chunks()
                .0
                .iter()
                .map(|word| usize::from_ne_bytes(*word));
            leak(start.chain(tables), empty)
        })
    }
}
