//! Tells a submission that was merely delayed from one whose object really is not the one on record.
//!
//! Both have another uid or a lower generation. The manager refuses either, and names its record's version. The
//! operator reads the object again, and if that is unchanged it repeats the submission with the version. A reading that
//! came after the record was written cannot be the outdated one, so the object was made anew, or etcd was restored.

use std::fmt;

use keelson_model::Digest;

use crate::store::Version;

/// Which object of the management cluster a submission is from, and which edit of it.
#[derive(Clone, Copy)]
pub struct ObjectVersion<'a> {
    pub uid: &'a str,
    pub generation: i64,
}

/// The submission may be stale. It holds the record's version, which the operator returns after reading the object again.
#[derive(Debug)]
pub struct RereadNeeded(String);

impl fmt::Display for RereadNeeded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for RereadNeeded {}

impl ObjectVersion<'_> {
    pub fn follows(self, stored: ObjectVersion) -> bool {
        self.uid == stored.uid && self.generation >= stored.generation
    }

    pub fn check(self, stored: ObjectVersion, version: &Version, read_after: Option<&str>) -> Result<(), RereadNeeded> {
        let version = Digest::of_any(version).to_string();
        if self.follows(stored) || read_after == Some(&version) { Ok(()) } else { Err(RereadNeeded(version)) }
    }
}
