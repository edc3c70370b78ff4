//! The one reader of users' YAML. It gives the values that kubectl would send to the API server.
//!
//! The YAML library parses the text. Its own typing of scalars follows the standard, which kubectl does not, so the
//! tree is built here from the parser's events.

mod node;
mod reader;
mod scalar;

use serde_json::Value;

pub(crate) use self::{node::Node, reader::parse};
use crate::limits::{SOURCE_BYTES, SOURCE_DEPTH, SOURCE_NODES, YAML_DEPTH, YAML_EXPANDED_BYTES, YAML_NODES};

/// What a text may hold. The sizes are with its aliases expanded.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rules {
    depth: usize,
    nodes: usize,
    bytes: usize,
    allows_repeated_keys: bool,
}

impl Rules {
    pub const MANIFEST: Self =
        Self { depth: YAML_DEPTH, nodes: YAML_NODES, bytes: YAML_EXPANDED_BYTES, allows_repeated_keys: false };
    /// Charts repeat labels, and kubectl lets them.
    const SOURCE: Self =
        Self { depth: SOURCE_DEPTH, nodes: SOURCE_NODES, bytes: 4 * SOURCE_BYTES, allows_repeated_keys: true };
}

/// It never quotes the text, which may be a Secret's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}; {remedy}")]
pub struct SyntaxError {
    pub(crate) line: usize,
    /// In bytes, from the start of the text.
    pub(crate) offset: usize,
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

/// The documents of a Bundle's source that are not empty. JSON is YAML too.
pub fn documents(text: &str) -> Result<Vec<Value>, SyntaxError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Ok(parse(text, Rules::SOURCE)?.into_iter().map(|document| document.to_json()).collect())
}
