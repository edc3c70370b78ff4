//! Builds the tree from the parser's events, and expands aliases and merges within the limits.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{
    Rules, SyntaxError,
    node::{Content, Entry, Node},
    scalar::Scalar,
};

/// The documents that are not empty.
pub(crate) fn parse(text: &str, rules: Rules) -> Result<Vec<Node>, SyntaxError> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { text, rules, parser, anchors: BTreeMap::new(), nodes: 0, bytes: 0, deepest: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => reader.anchors.clear(),
            (event, place) => {
                let document = reader.node(event, place, 0)?;
                if !matches!(*document.content, Content::Scalar(Value::Null)) {
                    documents.push(document);
                }
            }
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    rules: Rules,
    parser: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Anchored>,
    /// How many have been read so far.
    nodes: usize,
    /// How many have been read so far.
    bytes: usize,
    /// The greatest depth within the node that is being read.
    deepest: usize,
}

/// A value, with what each alias of it adds.
#[derive(Clone)]
struct Anchored {
    content: Rc<Content>,
    nodes: usize,
    bytes: usize,
    height: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Marker), SyntaxError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start)),
            Some(Err(error)) => Err(self.explain(&error)),
            None => Ok((Event::StreamEnd, Marker::default())),
        }
    }

    /// Reads the value that starts with `event`, inside `depth` lists and maps.
    fn node(&mut self, event: Event<'a>, place: Marker, depth: usize) -> Result<Node, SyntaxError> {
        let (anchor, nodes, bytes) = (event.anchor_id(), self.nodes, self.bytes);
        let deepest_around = std::mem::replace(&mut self.deepest, depth);
        let content = match event {
            Event::Alias(anchor) => self.alias(anchor, place, depth)?,
            Event::Scalar(text, style, _, tag) => {
                let value = self.scalar(&text, style, tag.as_deref(), place)?.into_value();
                let refusal =
                    || self.error(place, "Kubernetes has no infinite or undefined numbers", "put it in quotes");
                Rc::new(Content::Scalar(value.ok_or_else(refusal)?))
            }
            Event::SequenceStart(..) => Rc::new(self.list(place, depth + 1)?),
            Event::MappingStart(..) => Rc::new(self.map(place, depth + 1)?),
            _ => return Err(self.error(place, "invalid YAML: a value is missing", "complete the document")),
        };
        if let Some(anchor) = anchor {
            let (nodes, bytes, height) = (self.nodes - nodes, self.bytes - bytes, self.deepest - depth);
            self.anchors.insert(anchor, Anchored { content: content.clone(), nodes, bytes, height });
        }
        self.deepest = self.deepest.max(deepest_around);
        Ok(Node { offset: self.offset(place), content })
    }

    fn alias(&mut self, anchor: usize, place: Marker, depth: usize) -> Result<Rc<Content>, SyntaxError> {
        let Some(Anchored { content, nodes, bytes, height }) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error(place, "the alias is inside its own anchor", "write the value out"));
        };
        self.count(nodes, bytes, depth + height, place)?;
        Ok(content)
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        place: Marker,
    ) -> Result<Scalar, SyntaxError> {
        self.count(1, text.len(), 0, place)?;
        match tag {
            Some(tag) => Scalar::tagged(&format!("{}{}", tag.handle(), tag.suffix()), text)
                .ok_or_else(|| self.error(place, "the value is not of the type that its tag names", "remove the tag")),
            None if style == ScalarStyle::Plain => Ok(Scalar::plain(text)),
            None => Ok(Scalar::Text(text.to_owned())),
        }
    }

    fn list(&mut self, start: Marker, depth: usize) -> Result<Content, SyntaxError> {
        self.count(1, 0, depth, start)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items)),
                (event, place) => items.push(self.node(event, place, depth)?),
            }
        }
    }

    fn map(&mut self, start: Marker, depth: usize) -> Result<Content, SyntaxError> {
        self.count(1, 0, depth, start)?;
        let (mut entries, mut written) = (BTreeMap::new(), BTreeSet::new());
        loop {
            let (event, place) = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Content::Map(entries));
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.key(event, place, depth)?;
            if !self.rules.allows_repeated_keys && !written.insert(key.clone()) {
                return Err(self.repeated(&key, place));
            }
            let (event, value_place) = self.next()?;
            let value = self.node(event, value_place, depth)?;
            if !is_merge {
                entries.insert(key, Entry { key_offset: self.offset(place), value });
            } else if merge(&value, &mut entries).is_none() {
                return Err(self.error(place, "<< takes a map or a list of maps", "name the anchor of a map"));
            }
        }
    }

    fn key(&mut self, event: Event<'a>, place: Marker, depth: usize) -> Result<String, SyntaxError> {
        let scalar = match event {
            Event::Scalar(text, style, 0, tag) => self.scalar(&text, style, tag.as_deref(), place)?,
            other => match &*self.node(other, place, depth)?.content {
                Content::Scalar(Value::String(text)) => Scalar::Text(text.clone()),
                Content::Scalar(value) => Scalar::plain(&value.to_string()),
                Content::List(_) | Content::Map(_) => {
                    let cause = "a key is a list or a map, as in an unfilled {{ template }}";
                    return Err(self.error(place, cause, "fill it in, or put it in quotes"));
                }
            },
        };
        scalar.into_key().ok_or_else(|| self.error(place, "the key is null, or too large a number", "put it in quotes"))
    }

    fn count(&mut self, nodes: usize, bytes: usize, depth: usize, place: Marker) -> Result<(), SyntaxError> {
        self.nodes += nodes;
        self.bytes += bytes;
        self.deepest = self.deepest.max(depth);
        if depth > self.rules.depth {
            return Err(self.too_deep(place));
        }
        if self.nodes > self.rules.nodes || self.bytes > self.rules.bytes {
            let (nodes, mebibytes) = (self.rules.nodes, self.rules.bytes >> 20);
            let cause =
                format!("with its aliases expanded, it has more than {nodes} values or {mebibytes} MiB of text");
            return Err(self.error(place, &cause, "use fewer aliases, or split it"));
        }
        Ok(())
    }

    fn too_deep(&self, place: Marker) -> SyntaxError {
        let cause = format!("values are nested more than {} deep", self.rules.depth);
        self.error(place, &cause, "check the brackets and the indentation")
    }

    fn repeated(&self, key: &str, place: Marker) -> SyntaxError {
        if ["apiVersion", "kind"].contains(&key) {
            return self.error(place, &format!("{key} is given twice in one document"), "put --- between documents");
        }
        let remedy = "keep one, or put '- ' before the first key of a new list entry";
        self.error(place, "this key is given twice in one map", remedy)
    }

    fn explain(&self, error: &ScanError) -> SyntaxError {
        let place = *error.marker();
        match error.kind() {
            // The scanner looks ahead, so a long run of brackets meets its limit before ours.
            ErrorKind::RecursionLimitExceeded => self.too_deep(place),
            ErrorKind::UnknownAnchor => {
                let remedy = "define the anchor earlier in the same document, or quote a value that starts with *";
                self.error(place, "the alias names no anchor", remedy)
            }
            _ => {
                // Text pasted from a web page has these, and they look like the spaces that YAML needs.
                let mut last_lines = self.text[..self.offset(place)].rsplit('\n').take(2);
                let remedy = match last_lines.any(|line| line.contains('\u{a0}')) {
                    true => "replace the no-break spaces (U+00A0) on this line or the one above with plain ones",
                    false => "check the indentation (spaces only), quotes and brackets here and just above",
                };
                self.error(place, &format!("invalid YAML: {}", error.info()), remedy)
            }
        }
    }

    fn error(&self, place: Marker, cause: &str, remedy: &str) -> SyntaxError {
        SyntaxError { line: place.line(), offset: self.offset(place), cause: cause.into(), remedy: remedy.into() }
    }

    fn offset(&self, place: Marker) -> usize {
        self.text.floor_char_boundary(place.byte_offset().unwrap_or(0))
    }
}

/// kubectl lets a merge overwrite the keys above it, which the YAML standard does not. `None` if a source is no map.
fn merge(source: &Node, entries: &mut BTreeMap<String, Entry>) -> Option<()> {
    let sources = match &*source.content {
        Content::List(sources) => sources.as_slice(),
        _ => std::slice::from_ref(source),
    };
    for source in sources.iter().rev() {
        let Content::Map(merged) = &*source.content else { return None };
        entries.extend(merged.clone());
    }
    Some(())
}
