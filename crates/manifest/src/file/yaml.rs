//! Parses YAML into a tree that remembers where each value was written.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::{
    Error, ExternalMessageSource, MergeKeyPolicy, NonFiniteFloatPolicy, Spanned, budget::BudgetBreach,
    granit_parser::ErrorKind,
};

use crate::{
    FieldPath, Problem,
    field_path::Step,
    limits::{YAML_DEPTH, YAML_EXPANDED_BYTES, YAML_NODES},
};

pub(super) struct Node {
    /// In bytes, from the start of the text.
    pub offset: usize,
    content: Content,
}

enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Entry>),
}

struct Entry {
    key_offset: usize,
    value: Node,
}

/// The documents that are not empty, or the first syntax error and its offset.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, (Problem, usize)> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: YAML_DEPTH,
            max_nodes: YAML_NODES,
            max_total_scalar_bytes: YAML_EXPANDED_BYTES,
            max_recorded_anchor_bytes: YAML_EXPANDED_BYTES,
            max_documents: YAML_NODES,
            max_merge_keys: YAML_NODES,
            // One anchor for the secretRef of a thousand hosts is ordinary.
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        legacy_octal_numbers: true,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let offset = error.location().map_or(0, |location| {
            let chars = location.span().offset() as usize;
            text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset)
        });
        let mut problem = explain(&error);
        // Text pasted from a web page has these, and they look like the spaces that YAML needs.
        if text[..offset].rsplit('\n').take(2).any(|line| line.contains('\u{a0}')) {
            problem.remedy =
                "replace the no-break spaces (U+00A0) on this line or the one above with plain ones".into();
        }
        (problem, offset)
    })
}

/// The parser's own message can quote the text, which may be a Secret's, so only some are passed on.
fn explain(error: &Error) -> Problem {
    let (cause, remedy) = match error {
        Error::AliasError { error, .. } => return explain(error),
        Error::DuplicateMappingKey { key: Some(key), .. } if ["apiVersion", "kind"].contains(&key.as_str()) => {
            (format!("{key} is given twice in one document"), "put --- between documents")
        }
        Error::DuplicateMappingKey { .. } => (
            "this key is given twice in one map".into(),
            "keep one, or put '- ' before the first key of a new list entry",
        ),
        Error::UnknownAnchor { .. } => (
            "the alias names no anchor".into(),
            "define the anchor earlier in the same document, or quote a value that starts with *",
        ),
        Error::RecursiveReferencesRequireWeakTypes { .. } => {
            ("the alias is inside its own anchor".into(), "write the value out")
        }
        _ if is_too_deep(error) => {
            (format!("values are nested more than {YAML_DEPTH} deep"), "check the brackets and the indentation")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            (
                format!(
                    "with its aliases expanded, the file has more than {YAML_NODES} values or {} MiB of text",
                    YAML_EXPANDED_BYTES >> 20
                ),
                "use fewer aliases, or split the file",
            )
        }
        Error::ExternalMessage { msg, .. } | Error::Message { msg, .. } => (
            format!("invalid YAML: {msg}"),
            "check the indentation (spaces only), quotes and brackets here and just above",
        ),
        _ => ("invalid YAML: the value cannot be read here".into(), "use plain text as a key, and remove any tag"),
    };
    Problem::error(FieldPath::default(), cause, remedy)
}

fn is_too_deep(error: &Error) -> bool {
    match error {
        Error::Budget { breach, .. } => matches!(breach, BudgetBreach::Depth { .. }),
        // The scanner looks ahead, so a long run of brackets meets its limit before the budget's.
        Error::ExternalMessage { source, .. } => {
            matches!(&**source, ExternalMessageSource::Parser(error) if *error.kind() == ErrorKind::RecursionLimitExceeded)
        }
        _ => false,
    }
}

impl Node {
    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.content {
            Content::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    fn items(&self) -> Option<&[Node]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        match &self.entry(key)?.value.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn items_of(&self, key: &str) -> Option<&[Node]> {
        self.entry(key)?.value.items()
    }

    /// Where the field at `path` is written, or else the nearest thing around it.
    pub fn offset_of(&self, path: &FieldPath) -> usize {
        let (mut node, mut offset) = (self, self.offset);
        for step in path.steps() {
            let next = match step {
                Step::Field(name) => node.entry(name).map(|entry| (&entry.value, entry.key_offset)),
                Step::Index(index) => node.items().and_then(|items| items.get(*index)).map(|item| (item, item.offset)),
            };
            let Some(next) = next else { break };
            (node, offset) = next;
        }
        offset
    }

    /// From the start of this node to the start of the last value in it.
    pub fn extent(&self) -> RangeInclusive<usize> {
        let end_of = |node: &Node| *node.extent().end();
        let last = match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => items.iter().map(end_of).max(),
            Content::Map(entries) => entries.values().map(|entry| end_of(&entry.value)).max(),
        };
        self.offset..=last.unwrap_or(0).max(self.offset)
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries.iter().map(|(key, entry)| (key.as_str(), entry.value.to_json())).collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::<Content>::deserialize(deserializer)?;
        Ok(Self { offset: referenced.span().byte_offset().unwrap_or(0) as usize, content: value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some((key, value)) = access.next_entry::<Node, Node>()? {
            let name = match key.content {
                Content::Scalar(Value::String(name)) => name,
                Content::Scalar(other) => other.to_string(),
                _ => return Err(de::Error::custom("a key is a list or a map, as in an unfilled {{ template }}")),
            };
            if name == "<<" {
                merge(value, &mut entries)?;
            } else {
                entries.insert(name, Entry { key_offset: key.offset, value });
            }
        }
        Ok(Content::Map(entries))
    }
}

/// kubectl lets a merge overwrite the keys above it. The YAML standard, and so the parser, does not.
fn merge<E: de::Error>(source: Node, entries: &mut BTreeMap<String, Entry>) -> Result<(), E> {
    let sources = match source.content {
        Content::List(sources) => sources,
        _ => vec![source],
    };
    for source in sources.into_iter().rev() {
        let Content::Map(merged) = source.content else {
            return Err(E::custom("<< takes a map or a list of maps"));
        };
        entries.extend(merged);
    }
    Ok(())
}
