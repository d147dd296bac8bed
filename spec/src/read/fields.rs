//! Parameters, members and enumerators.

use super::document::substitute;
use super::{Document, Reader, expr, prose};
use crate::model::is_identifier;
use crate::{
    Availability, Count, Diagnostic, Direction, Enum, Enumerator, Field, Length, Ownership,
    Replacement, Result, Version,
};

impl Reader {
    /// The versions and the replacement of a part of an item, or `None` if it is too new to keep.
    fn part(
        &mut self,
        part: Document<'_>,
        keys: &str,
        item: Version,
    ) -> Result<Option<(Availability, Option<Replacement>)>> {
        self.warnings.extend(part.unknown_keys(keys));
        let key = self.deprecation(part)?;
        let (mut availability, replacement) = self.status(part, key)?;
        // An item that is too new is still kept if an older item uses it. It then needs the parts of its own
        // first version.
        let kept = availability.since <= self.api_version.max(item);
        availability.since = availability.since.max(item);
        Ok(kept.then_some((availability, replacement)))
    }

    pub(super) fn fields(&mut self, document: Document<'_>, key: &str) -> Result<Vec<Field>> {
        let (since, mut fields) = (document.version()?, Vec::new());
        for part in document.list(key)? {
            let keys = "type name desc init version deprecated";
            if let Some((availability, replacement)) = self.part(part, keys, since)? {
                fields.push(Field {
                    availability,
                    replacement,
                    ..self.field(part, key == "params")?
                });
            }
        }
        for index in 0..fields.len() {
            let field = &fields[index];
            if let Some(count @ (Count::Value(name) | Count::Behind(name))) = &field.count
                && !count.fits(&fields)
            {
                let message = format!(
                    "the range of `{}` runs over `{name}`, which is missing or is no such integer",
                    field.name
                );
                self.faults
                    .push(Diagnostic::new(message).at(field.location.clone()));
                fields[index].count = Some(Count::Unknown);
            }
        }
        Ok(fields)
    }

    fn field(&mut self, part: Document<'_>, is_parameter: bool) -> Result<Field> {
        let declarator = part.text("name")?;
        let array = declarator
            .strip_suffix(']')
            .and_then(|it| it.split_once('['));
        let name = array.map_or(&*declarator, |(name, _)| name.trim());
        let mut field = Field::new(part.identifier(name.to_owned())?, part.parse("type")?);
        field.location = Some(part.location("type"));
        match array.map(|(_, length)| length.trim()) {
            // C passes an array as a pointer.
            Some(length) if is_parameter => {
                let known = self.values.get(length).map(u64::to_string);
                let count = known.as_deref().unwrap_or(length).parse();
                field.count = Some(count.map_or(Count::Unknown, Count::Fixed));
                field.ty = field.ty.pointer();
            }
            Some(length) => field.length = Some(self.length(part, length)?),
            None => {}
        }

        let (mut input, mut output) = (false, false);
        for tag in prose::tags(prose::description(part, self.api_version)) {
            if let Some(range) = tag.strip_prefix("range") {
                // On a number, a range bounds the value.
                if !field.ty.pointers.is_empty() {
                    field.count = Some(self.range(part, &field.name, range));
                }
                continue;
            }
            for word in tag.split(',').map(str::trim) {
                match word {
                    "in" => input = true,
                    "out" => output = true,
                    "optional" => field.optional = true,
                    "release" => field.ownership = Some(Ownership::Releases),
                    "mbz" | "DEPRECATED" => {}
                    _ => {
                        let message = format!("`{}` has the unknown tag `[{tag}]`", field.name);
                        self.faults.push(part.error("desc", message));
                    }
                }
            }
        }
        field.direction = match (input, output) {
            (true, true) => Direction::InOut,
            (false, true) => Direction::Out,
            _ => Direction::In,
        };
        Ok(field)
    }

    /// Reads what is between an array's outer brackets. An array of arrays becomes a flat one.
    fn length(&self, part: Document<'_>, text: &str) -> Result<Length> {
        if is_identifier(text) {
            return Ok(Length::Constant(text.to_owned()));
        }
        let product = text.split("][").try_fold(1, |product: u32, factor| {
            let factor = u32::try_from(self.evaluate(factor)?.bits).ok();
            let product = factor.and_then(|factor| product.checked_mul(factor));
            product.ok_or_else(|| format!("the length `{text}` does not fit in 32 bits"))
        });
        let length = product.map(Length::Number);
        length.map_err(|why| part.error("name", why))
    }

    /// Reads the `(0, *pCount)` of a range.
    fn range(&mut self, part: Document<'_>, name: &str, range: &str) -> Count {
        let bounds = range
            .trim()
            .strip_prefix('(')
            .and_then(|it| it.strip_suffix(')'));
        let end = bounds.and_then(|bounds| Count::parse(bounds.split_once(',')?.1));
        end.unwrap_or_else(|| {
            let message = format!("`{name}` has the range `{range}`, which gives no plain count");
            self.faults.push(part.error("desc", message));
            Count::Unknown
        })
    }

    pub(super) fn enumeration(&mut self, document: Document<'_>, name: &str) -> Result<Enum> {
        let (since, flags) = (document.version()?, name.ends_with("_flags_t"));
        let prefix = name
            .strip_suffix(if flags { "s_t" } else { "_t" })
            .unwrap_or(name);
        let prefix = prefix.to_ascii_uppercase();
        let (mut enumerators, mut next) = (Vec::new(), u64::from(flags));
        for part in document.list("etors")? {
            let short = part.text("name")?;
            let literal = document.is_overlay() || short.is_empty();
            let full = part.identifier(if literal {
                short
            } else {
                format!("{prefix}_{short}")
            })?;
            let known = |name: &str| {
                let sibling = || self.values.get(&format!("{prefix}_{name}"));
                self.values.get(name).or_else(sibling).copied()
            };
            let value = match part.optional("value")? {
                Some(text) => expr::evaluate(&text, &known).map(|number| number.bits),
                None => Ok(next),
            };
            let value = value.map_err(|why| part.error("value", why))?;
            let too_big = |_| part.error("value", format!("`{full}` does not fit in 32 bits"));
            let narrow = u32::try_from(value).map_err(too_big)?;
            // The count goes on through enumerators that are too new to keep.
            next = if flags {
                (value + 1).next_power_of_two()
            } else {
                value + 1
            };
            self.values.insert(full.clone(), value);

            let keys = "name desc value version deprecated";
            let Some((availability, replacement)) = self.part(part, keys, since)? else {
                continue;
            };
            let location = Some(part.location("name"));
            let enumerator = Enumerator {
                name: full,
                value: narrow,
                availability,
                replacement,
                location,
            };
            if name.ends_with("_structure_type_t") {
                let description = substitute(prose::description(part, self.api_version));
                let mut words = description.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                let target = words.find(|word| word.ends_with("_t")).unwrap_or_default();
                self.stypes.push((target.to_owned(), enumerator.clone()));
            }
            enumerators.push(enumerator);
        }

        if name.ends_with("version_t") {
            // Its value waits for the version filter.
            enumerators.push(Enumerator {
                name: format!("{prefix}_CURRENT"),
                value: 0,
                availability: Availability::since(since),
                replacement: None,
                location: Some(document.location("name")),
            });
        }
        Ok(Enum { flags, enumerators })
    }
}
