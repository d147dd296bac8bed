//! From a document to an item.

use super::deprecation::Deprecation;
use super::{Document, File, Reader, behaviour, expr, extends};
use crate::model::is_identifier;
use crate::{Constant, Function, Item, Kind, Origin, Preset, Result, Signature, Struct, Type};

/// The keys that any document may have.
const COMMON_KEYS: &str = "type name desc details class version ordinal analogue deprecated";

/// Each type of document, and the further keys that it may have.
const TYPES: [(&str, &str); 12] = [
    ("header", ""),
    ("macro", "value altvalue condition"),
    ("typedef", "value"),
    ("handle", "alias"),
    ("enum", "etors"),
    ("struct", "base members requires"),
    ("union", "members"),
    ("callback", "params returntype convention"),
    ("function", "params returns decl hash"),
    ("class", "attribute base members owner"),
    ("env", "category default values"),
    ("default_struct", "base members"),
];

impl Reader {
    /// Learns the values of macros. Files are read by name, so a use can precede its macro.
    pub(super) fn look_ahead(&mut self, files: &[File]) {
        let documents = files.iter().flat_map(File::documents);
        for document in documents.filter(|it| it.raw("type") == Ok(Some("macro"))) {
            if let (Ok(name), Ok(text)) = (document.text("name"), document.text("value"))
                && document.node.get("condition").is_none()
                && let Ok(number) = self.evaluate(&text)
            {
                self.values.insert(name, number.bits);
            }
        }
    }

    pub(super) fn file(&mut self, file: &File) -> Result<()> {
        let (mut section, mut of_header) = (self.items.len(), None);
        for document in file.documents() {
            let kind = document.text("type")?;
            let Some((_, keys)) = TYPES.iter().find(|(name, _)| *name == kind) else {
                let unknown = format!("unknown document type `{kind}` is ignored");
                let known = TYPES.iter().map(|(name, _)| *name);
                self.warnings
                    .push(document.error("type", unknown).suggest(&kind, known));
                continue;
            };
            let extra = if document.is_overlay() {
                " stype alias_of returntype"
            } else {
                ""
            };
            self.warnings
                .extend(document.unknown_keys(&format!("{COMMON_KEYS} {keys}{extra}")));
            let own = self.deprecation(document)?;
            match kind.as_str() {
                "header" => {
                    assign_extensions(&mut self.items[section..]);
                    (section, of_header) = (self.items.len(), own);
                }
                "class" | "env" => {}
                _ => self.item(document, &kind, own, of_header.as_ref())?,
            }
        }
        assign_extensions(&mut self.items[section..]);
        Ok(())
    }

    fn item(
        &mut self,
        document: Document<'_>,
        kind: &str,
        own: Option<Deprecation>,
        of_header: Option<&Deprecation>,
    ) -> Result<()> {
        // Platform macros and macros with parameters have no value to bind.
        let conditional = document.node.get("condition").is_some();
        if kind == "macro" {
            let declarator = document.text("name")?;
            let call = declarator
                .strip_suffix(')')
                .and_then(|it| it.split_once('('));
            if conditional || call.is_some_and(|(name, _)| is_identifier(name.trim_end())) {
                return Ok(());
            }
        }
        let name = match kind {
            "function" => document.function_name()?,
            _ => document.name()?,
        };
        self.passages
            .extend(extends::passages(document, self.items.len(), kind));
        let kind = match kind {
            "macro" => match self.constant(document, &name)? {
                Some(constant) => Kind::Constant(constant),
                None => return Ok(()),
            },
            "typedef" => Kind::Alias {
                of: document.parse("value")?,
            },
            "handle" => match document.raw("alias")? {
                Some(_) => Kind::Alias {
                    of: document.parse("alias")?,
                },
                None => Kind::Handle,
            },
            "enum" => Kind::Enum(self.enumeration(document, &name)?),
            "struct" | "union" => Kind::Struct(self.structure(document, kind == "union")?),
            "callback" => Kind::Callback(self.signature(document)?),
            "default_struct" => Kind::Preset(self.preset(document)?),
            _ => Kind::Function(Function {
                alias_of: document.optional("alias_of")?,
                threads: behaviour::threads(document),
                answers: behaviour::answers(document),
                ..Function::new(self.signature(document)?)
            }),
        };
        let is_inherited = own.is_none() && of_header.is_some();
        let (availability, replacement) = self.status(document, own.or(of_header.cloned()))?;
        if is_inherited && availability.deprecated {
            self.deprecated_by_header.push(self.items.len());
        }
        self.items.push(Item {
            name,
            namespace: document.file.namespace,
            file: document.file.stem.clone(),
            availability,
            replacement,
            extension: None,
            kind,
            origin: if document.is_overlay() {
                Origin::Overlay
            } else {
                Origin::Spec
            },
            location: Some(document.location("name")),
        });
        Ok(())
    }

    pub(super) fn evaluate(&self, text: &str) -> std::result::Result<expr::Number, String> {
        expr::evaluate(text, &|name| self.values.get(name).copied())
    }

    fn constant(&mut self, document: Document<'_>, name: &str) -> Result<Option<Constant>> {
        let text = document.text("value")?;
        if let Some(inner) = text.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            return Ok(Some(Constant::Text(inner.to_owned())));
        }
        let constant = match self.evaluate(&text) {
            Ok(number) if number.wide => Constant::U64(number.bits),
            Ok(number) if text.parse::<u32>().is_ok() => Constant::Size(number.bits as u32),
            Ok(number) => Constant::U32(number.bits as u32),
            Err(why) => {
                let message = format!("the macro `{name}` is ignored: {why}");
                self.warnings.push(document.error("value", message));
                return Ok(None);
            }
        };
        self.values
            .extend(constant.number().map(|value| (name.to_owned(), value)));
        Ok(Some(constant))
    }

    fn structure(&mut self, document: Document<'_>, union: bool) -> Result<Struct> {
        self.bases.extend(
            document
                .optional("base")?
                .map(|base| (self.items.len(), base)),
        );
        let stypes = document.optional("stype")?.into_iter().collect();
        let members = self.fields(document, "members")?;
        Ok(Struct {
            union,
            stypes,
            members,
            ..Struct::default()
        })
    }

    fn signature(&mut self, document: Document<'_>) -> Result<Signature> {
        // As a list, `returns` only tells the error codes.
        let typed = document
            .node
            .get("returns")
            .filter(|it| it.get("type").is_some());
        let returns = match (typed, document.raw("returntype")?) {
            (Some(node), _) => Document { node, ..document }.parse("type")?,
            (None, Some(_)) => document.parse("returntype")?,
            (None, None) => Type::named("ze_result_t"),
        };
        let stdcall = document
            .optional("convention")?
            .is_some_and(|it| it == "ZE_CALLBACK_CONV");
        Ok(Signature {
            returns,
            stdcall,
            params: self.fields(document, "params")?,
        })
    }

    fn preset(&self, document: Document<'_>) -> Result<Preset> {
        let mut preset = Preset {
            ty: document.parse("base")?,
            values: Default::default(),
        };
        for member in document.list("members")? {
            let init = member.optional("init")?.unwrap_or_else(|| "0".to_owned());
            let value = self
                .evaluate(&init)
                .map_err(|why| member.error("init", why))?;
            if value.bits != 0 {
                preset.values.insert(member.name()?, value.bits);
            }
        }
        Ok(preset)
    }
}

/// Gives the items below one header the extension that is named among them.
fn assign_extensions(items: &mut [Item]) {
    let mut current = None;
    for (index, item) in items.iter_mut().enumerate() {
        if let Kind::Constant(Constant::Text(name)) = &item.kind
            && item.name.ends_with("_NAME")
        {
            // If the extension's name does not start the section, the extension's items are mixed with core
            // items.
            let is_among_core = index > 0 && !matches!(current, Some((_, _, false)));
            current = Some((name.clone(), item.availability.since, is_among_core));
            item.extension = Some(name.clone());
        } else if let Some((name, since, is_among_core)) = &current {
            let snake = crate::snake_case(&item.name);
            let mut words = snake.split(|c: char| !c.is_ascii_alphabetic());
            let marked = words.any(|word| word == "ext" || word == "exp");
            let belongs = if *is_among_core {
                marked && *since == item.availability.since
            } else {
                // A later function without the mark is the core's successor to the extension.
                marked || item.function().is_none() || item.availability.since <= *since
            };
            if belongs {
                item.extension = Some(name.clone());
            }
        }
    }
}
