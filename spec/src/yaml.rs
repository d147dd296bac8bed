//! YAML as a tree that knows its lines. This is the only module that sees the parser.
//!
//! Scalars stay text, so that the version `1.10` does not become the number 1.1.

use std::collections::HashMap;

use libyaml_safer::{EventData, Parser};

use crate::{Diagnostic, Location, Result};

/// The spec nests five deep.
const MAX_DEPTH: usize = 32;
/// What the aliases of one file may expand to, in bytes of memory. The spec uses no aliases.
const MAX_EXPANSION: usize = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: u32,
    pub(crate) value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> &[(Node, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value of a key. The spec repeats a key in places, and the last one wins.
    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        let mut entries = self.entries().iter().rev();
        entries.find_map(|(name, value)| (name.text() == Some(key)).then_some(value))
    }

    /// The bytes that a copy takes, and how deep it nests.
    fn extent(&self) -> (usize, usize) {
        let add = |(bytes, depth): (usize, usize), child: &Node| {
            let (child_bytes, child_depth) = child.extent();
            (bytes + child_bytes, depth.max(child_depth + 1))
        };
        let own = (size_of::<Self>(), 0);
        match &self.value {
            Value::Text(text) => (own.0 + text.len(), 0),
            Value::List(items) => items.iter().fold(own, add),
            Value::Map(entries) => entries.iter().flat_map(|(k, v)| [k, v]).fold(own, add),
        }
    }
}

/// The documents of a file, without the empty ones.
pub(crate) fn parse(file: &str, text: &str) -> Result<Vec<Node>> {
    // The parser wants a last line break.
    let text = format!("{}\n", text.trim_start_matches('\u{feff}'));
    let mut tree = Tree {
        file,
        line: 1,
        ..Tree::default()
    };
    let parsed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| tree.read(&text)));
    // The parser panics on some malformed tags and escapes.
    parsed.unwrap_or_else(|_| Err(tree.error("invalid YAML at or after this line")))?;
    tree.documents.retain(|node| node.text() != Some(""));
    Ok(tree.documents)
}

#[derive(Default)]
struct Tree<'a> {
    file: &'a str,
    line: u32,
    documents: Vec<Node>,
    open: Vec<Collection>,
    anchors: HashMap<String, Node>,
    expansion: usize,
}

struct Collection {
    line: u32,
    anchor: Option<String>,
    children: Vec<Node>,
}

impl Tree<'_> {
    fn read(&mut self, text: &str) -> Result<()> {
        let mut input = text.as_bytes();
        let mut parser = Parser::new();
        parser.set_input(&mut input);
        for event in parser {
            let event = event.map_err(|error| {
                // The reader, which rejects control characters, has no line to report.
                let control = |c: char| c.is_control() && !"\t\r\n".contains(c);
                let unreadable = || text.lines().position(|line| line.contains(control));
                let marked = error.problem_mark().map(|mark| mark.line as usize);
                if let Some(line) = marked.filter(|&line| line > 0).or_else(unreadable) {
                    self.line = line as u32 + 1;
                }
                let invalid = self.error(format!("invalid YAML: {}", error.problem()));
                match error.context().zip(error.context_mark()) {
                    Some((context, mark)) => {
                        invalid.help(format!("{context} that starts on line {}", mark.line + 1))
                    }
                    None => invalid,
                }
            })?;
            self.line = event.start_mark.line as u32 + 1;
            self.event(event.data)?;
        }
        Ok(())
    }

    fn event(&mut self, event: EventData) -> Result<()> {
        let line = self.line;
        match event {
            EventData::Scalar { anchor, value, .. } => self.add(anchor, line, Value::Text(value)),
            EventData::Alias { anchor } => {
                let unknown = || self.error(format!("invalid YAML: no anchor `{anchor}`"));
                let node = self.anchors.get(&anchor).ok_or_else(unknown)?.clone();
                self.charge(&node)?;
                self.add(None, line, node.value)
            }
            EventData::SequenceStart { anchor, .. } | EventData::MappingStart { anchor, .. } => {
                self.open.push(Collection {
                    line,
                    anchor,
                    children: Vec::new(),
                });
                self.check_depth(0)
            }
            EventData::SequenceEnd => self.close(Value::List),
            EventData::MappingEnd => self.close(|children| {
                let mut children = children.into_iter();
                Value::Map(std::iter::from_fn(|| children.next().zip(children.next())).collect())
            }),
            _ => Ok(()),
        }
    }

    fn close(&mut self, value: impl FnOnce(Vec<Node>) -> Value) -> Result<()> {
        let open = self.open.pop().expect("the parser pairs starts and ends");
        self.add(open.anchor, open.line, value(open.children))
    }

    fn add(&mut self, anchor: Option<String>, line: u32, value: Value) -> Result<()> {
        let node = Node { line, value };
        if let Some(anchor) = anchor {
            self.charge(&node)?;
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.documents.push(node),
        }
        Ok(())
    }

    /// Counts a copy of `node` against the limits on alias expansion and depth.
    fn charge(&mut self, node: &Node) -> Result<()> {
        let (bytes, depth) = node.extent();
        self.expansion += bytes;
        if self.expansion > MAX_EXPANSION {
            let limit = MAX_EXPANSION >> 20;
            return Err(self.error(format!("YAML aliases expand to more than {limit} MiB")));
        }
        self.check_depth(depth)
    }

    fn check_depth(&self, more: usize) -> Result<()> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(self.error(format!("YAML nesting is deeper than {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).at(Location::new(self.file, self.line))
    }
}
