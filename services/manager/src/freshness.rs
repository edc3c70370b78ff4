//! Tells a submission that was merely delayed from one whose object really is not the one on record.
//!
//! Both have another uid or a lower generation. The manager refuses either, and names its record's version. The
//! operator reads the object again, and if that is unchanged it repeats the submission with the version. A reading that
//! came after the record was written cannot be the outdated one, so the object was made anew, or etcd was restored.

use std::fmt;

use keelson_model::Digest;

use crate::store::Version;

/// One state of one object in the management cluster.
#[derive(Clone, Copy)]
pub struct Edition<'a> {
    pub uid: &'a str,
    pub generation: i64,
}

/// The version of the record that the operator must read the object after.
#[derive(Debug)]
pub struct Doubt(String);

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Doubt {}

impl Edition<'_> {
    pub fn follows(self, stored: Edition) -> bool {
        self.uid == stored.uid && self.generation >= stored.generation
    }

    pub fn check(self, stored: Edition, version: &Version, read_after: Option<&str>) -> Result<(), Doubt> {
        let version = Digest::of(version).to_string();
        if self.follows(stored) || read_after == Some(&version) { Ok(()) } else { Err(Doubt(version)) }
    }
}
