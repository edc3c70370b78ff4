//! Puts fingerprints in the place of withheld values, and takes them back for a reader who has the values.
//!
//! They are keyed with the uid of the InputManifest. That is random and not in the report, so the report alone lets
//! nobody try a guess, and whoever can plan an edit of the manifest can read it.

use std::collections::{BTreeMap, BTreeSet};

use keelson_manifest::Values;
use keelson_model::{Digest, url};
use serde::Serialize;
use serde_json::Value;

use super::fields::{Private, Searched};

const WITHHELD: &str = "withheld";

fn fingerprint(uid: &str, value: &impl Serialize) -> String {
    format!("{WITHHELD}-{}", Digest::of_any(&(uid, value)))
}

pub fn key_check(uid: &str) -> String {
    Digest::of_any(&uid).to_string()
}

pub fn withhold(uid: &str, holder: &mut impl Searched) {
    let mut logins = BTreeSet::new();
    holder.search(&mut |private| match private {
        Private::Text(text) => *text = fingerprint(uid, text),
        Private::Values(values) if values.0.is_empty() => {}
        Private::Values(values) => {
            *values = Values([(WITHHELD.to_owned(), Value::from(fingerprint(uid, values)))].into_iter().collect())
        }
        Private::Url(text) => {
            if let Some(place) = url::login_in(text) {
                let login = text[place.clone()].to_owned();
                text.replace_range(place, &fingerprint(uid, &login));
                logins.insert(format!("{login}@"));
            }
        }
        // An earlier release quoted such URLs in its errors.
        Private::Message(text) => logins.iter().for_each(|login| *text = text.replace(login, "")),
    });
}

/// The withheld values that a reader has, by their fingerprints.
#[derive(Default)]
pub struct Known {
    texts: BTreeMap<String, String>,
    values: BTreeMap<String, Values>,
}

impl Known {
    pub fn learn(&mut self, uid: &str, mut holder: impl Searched) {
        holder.search(&mut |private| match private {
            Private::Text(text) => drop(self.texts.insert(fingerprint(uid, text), text.clone())),
            Private::Values(values) => drop(self.values.insert(fingerprint(uid, values), values.clone())),
            Private::Url(text) => {
                let login = url::login_in(text).map(|place| text[place].to_owned());
                self.texts.extend(login.map(|login| (fingerprint(uid, &login), login)));
            }
            Private::Message(_) => {}
        });
    }

    pub fn put_back(&self, holder: &mut impl Searched) {
        holder.search(&mut |private| match private {
            Private::Text(text) => {
                if let Some(known) = self.texts.get(text) {
                    text.clone_from(known);
                }
            }
            Private::Values(values) => {
                let fingerprint = values.0.get(WITHHELD).and_then(Value::as_str);
                if let Some(known) = fingerprint.and_then(|fingerprint| self.values.get(fingerprint)) {
                    values.clone_from(known);
                }
            }
            Private::Url(text) => {
                if let Some(place) = url::login_in(text)
                    && let Some(known) = self.texts.get(&text[place.clone()])
                {
                    text.replace_range(place, known);
                }
            }
            Private::Message(_) => {}
        });
    }
}
