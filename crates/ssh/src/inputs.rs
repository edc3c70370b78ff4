//! The values that a script reads. All are quoted here, so none is ever taken for code.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt::{Display, Write},
};

use anyhow::{Context, Result};
use keelson_model::Secret;

/// A struct as a script sees it: one shell variable for each field.
#[derive(Debug, Clone, Default)]
pub struct Record(Vec<(&'static str, Secret)>);

impl Record {
    pub fn with(self, name: &'static str, value: impl Display) -> Self {
        self.with_secret(name, &Secret::new(value.to_string()))
    }

    pub fn with_secret(mut self, name: &'static str, value: &Secret) -> Self {
        self.0.push((name, value.clone()));
        self
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Inputs {
    texts: BTreeMap<&'static str, Secret>,
    lists: BTreeMap<&'static str, Vec<Secret>>,
    records: BTreeMap<&'static str, Vec<Record>>,
}

impl Inputs {
    pub const fn new() -> Self {
        Self { texts: BTreeMap::new(), lists: BTreeMap::new(), records: BTreeMap::new() }
    }

    pub fn set_text(&mut self, name: &'static str, value: impl Into<String>) {
        self.texts.insert(name, Secret::new(value));
    }

    pub fn set_list(&mut self, name: &'static str, items: impl IntoIterator<Item = impl Display>) {
        self.lists.insert(name, items.into_iter().map(|item| Secret::new(item.to_string())).collect());
    }

    pub fn set_records(&mut self, name: &'static str, records: impl IntoIterator<Item = Record>) {
        self.records.insert(name, records.into_iter().collect());
    }

    pub fn to_shell(&self) -> Result<String> {
        let mut shell = String::new();
        for (name, value) in &self.texts {
            writeln!(shell, "{name}={}", quote(name, value)?)?;
        }
        for (name, items) in &self.lists {
            let items = items.iter().map(|item| quote(name, item)).collect::<Result<Vec<_>>>()?;
            writeln!(shell, "{name}=({})", items.join(" "))?;
        }
        for (function, records) in &self.records {
            writeln!(shell, "{function}() {{")?;
            for record in records {
                // Local and not a prefix of the command, which would put secrets into its children's environment.
                shell.push_str("local");
                for (name, value) in &record.0 {
                    write!(shell, " {name}={}", quote(name, value)?)?;
                }
                shell.push_str("\n\"$@\"\n");
            }
            shell.push_str(":\n}\n");
        }
        Ok(shell)
    }

    /// In the clear, for tests.
    pub fn expose(&self) -> String {
        let line = |name: &str, sign: &str, value: &Secret| format!("{name}{sign}{}\n", value.expose());
        let texts = self.texts.iter().map(|(name, value)| line(name, "=", value));
        let items = self.lists.iter().flat_map(|(name, items)| items.iter().map(|item| line(name, "+=", item)));
        let fields = self.records.values().flatten().flat_map(|record| &record.0);
        texts.chain(items).chain(fields.map(|(name, value)| line(name, ": ", value))).collect()
    }
}

fn quote<'a>(name: &str, value: &'a Secret) -> Result<Cow<'a, str>> {
    shlex::try_quote(value.expose()).with_context(|| format!("{name} holds a NUL byte"))
}
