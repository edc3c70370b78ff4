use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::work::{Step, Subject};

/// At most one value for each step of each subject.
#[derive(Debug, Clone, PartialEq)]
pub struct ByStep<T>(BTreeMap<Subject, BTreeMap<Step, T>>);

impl<T> ByStep<T> {
    pub fn get(&self, step: Step, subject: &Subject) -> Option<&T> {
        self.0.get(subject)?.get(&step)
    }

    pub fn of(&self, subject: &Subject) -> impl Iterator<Item = (Step, &T)> + use<'_, T> {
        self.0.get(subject).into_iter().flatten().map(|(step, value)| (*step, value))
    }

    pub fn of_mut(&mut self, subject: &Subject) -> impl Iterator<Item = &mut T> + use<'_, T> {
        self.0.get_mut(subject).into_iter().flat_map(BTreeMap::values_mut)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Step, &Subject, &T)> {
        self.0.iter().flat_map(|(subject, steps)| steps.iter().map(move |(step, value)| (*step, subject, value)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many subjects have a value.
    pub fn subjects(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, step: Step, subject: Subject, value: T) {
        self.0.entry(subject).or_default().insert(step, value);
    }

    pub fn remove(&mut self, step: Step, subject: &Subject) -> Option<T> {
        let steps = self.0.get_mut(subject)?;
        let removed = steps.remove(&step);
        if steps.is_empty() {
            self.0.remove(subject);
        }
        removed
    }

    pub fn remove_subject(&mut self, subject: &Subject) {
        self.0.remove(subject);
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(Step, &Subject, &T) -> bool) {
        self.0.retain(|subject, steps| {
            steps.retain(|step, value| keeps(*step, subject, value));
            !steps.is_empty()
        });
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T> Default for ByStep<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> FromIterator<(Step, Subject, T)> for ByStep<T> {
    fn from_iter<I: IntoIterator<Item = (Step, Subject, T)>>(entries: I) -> Self {
        let mut all = Self::default();
        entries.into_iter().for_each(|(step, subject, value)| all.insert(step, subject, value));
        all
    }
}

/// As a list, since the keys of a JSON object are text.
impl<T: Serialize> Serialize for ByStep<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByStep<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}
