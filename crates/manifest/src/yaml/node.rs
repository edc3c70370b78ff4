//! A tree that remembers where each value was written.

use std::{collections::BTreeMap, ops::RangeInclusive, rc::Rc};

use serde_json::Value;

use crate::{FieldPath, field_path::Step};

#[derive(Clone)]
pub(crate) struct Node {
    /// In bytes, from the start of the text.
    pub offset: usize,
    /// An alias shares that of its anchor.
    pub(super) content: Rc<Content>,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(BTreeMap<String, Entry>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub key_offset: usize,
    pub value: Node,
}

impl Node {
    pub fn is_map(&self) -> bool {
        matches!(*self.content, Content::Map(_))
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        match &*self.content {
            Content::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    fn items(&self) -> Option<&[Node]> {
        match &*self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        match &*self.entry(key)?.value.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The entries of the map under `key` that are text.
    pub fn texts_in(&self, key: &str) -> Vec<(&str, &str)> {
        let Some(map) = self.entry(key).map(|entry| &entry.value) else { return Vec::new() };
        let Content::Map(entries) = &*map.content else { return Vec::new() };
        entries.keys().filter_map(|key| Some((key.as_str(), map.text_of(key)?))).collect()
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
        let last = match &*self.content {
            Content::Scalar(_) => None,
            Content::List(items) => items.iter().map(end_of).max(),
            Content::Map(entries) => entries.values().map(|entry| end_of(&entry.value)).max(),
        };
        self.offset..=last.unwrap_or(0).max(self.offset)
    }

    pub fn to_json(&self) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => entries.iter().map(|(key, entry)| (key.as_str(), entry.value.to_json())).collect(),
        }
    }
}
