//! Which machine a resource is, or is a part of.

use keelson_model::infrastructure::ProvisionJob;
use serde_json::Value;

use crate::saved_plan::ResourceChange;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Naming {
    /// In a built-in module, a resource has its machine's name as its key.
    ByKey,
    /// In users' templates, it has that name in its address or in an attribute.
    ByMention,
}

impl Naming {
    /// `None` for a resource that machines share.
    pub fn owner<'a>(self, resource: &ResourceChange, job: &'a ProvisionJob) -> Option<&'a str> {
        let known = |text: &str| Some(&**job.machines.get_key_value(text).or(job.remove.get_key_value(text))?.0);
        match self {
            Self::ByKey => known(resource.index.as_str()?),
            Self::ByMention => machine_named_in(&resource.address, job).or_else(|| texts(resource).find_map(known)),
        }
    }
}

/// Whether it is a machine itself, and not a disk or another part.
pub fn is_machine(resource: &ResourceChange, job: &ProvisionJob) -> bool {
    job.pools.values().any(|pool| pool.account.provider_type.descriptor().machine_resources.contains(&&*resource.kind))
}

pub fn texts(resource: &ResourceChange) -> impl Iterator<Item = &str> {
    let values = if resource.is_new() { &resource.change.after } else { &resource.change.before };
    values.as_object().into_iter().flat_map(|values| values.values().filter_map(Value::as_str))
}

/// The longest that fits, since `…-10d` may be a machine and not the data disk of `…-10`.
pub fn machine_named_in<'a>(text: &str, job: &'a ProvisionJob) -> Option<&'a str> {
    let names = job.machines.keys().chain(job.remove.keys()).map(String::as_str);
    names.filter(|name| names_machine(text, name)).max_by_key(|name| name.len())
}

/// Or its data disk.
pub fn names_machine(text: &str, name: &str) -> bool {
    mentions(text, name) || mentions(text, &format!("{name}d"))
}

/// Whether the text has the name as a whole, with `-` or `_` between its words. A node `…-01` is not `…-010`.
pub fn mentions(text: &str, name: &str) -> bool {
    let (text, name) = (text.replace('_', "-"), name.replace('_', "-"));
    text.match_indices(&name).any(|(start, _)| {
        let mut neighbours =
            text[..start].chars().next_back().into_iter().chain(text[start + name.len()..].chars().next());
        !neighbours.any(|c| c.is_ascii_alphanumeric())
    })
}

pub fn established(job: &ProvisionJob) -> impl Iterator<Item = &str> {
    job.machines.iter().filter(|(_, machine)| machine.is_established()).map(|(name, _)| &**name)
}
