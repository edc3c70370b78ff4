//! The stored format. It is apart from the model's types, which can therefore be renamed and reshaped freely.
//!
//! `v3` gives each field its stored name. Reading refuses a field that it does not list, so nothing is lost in
//! silence. `from_v2` brings the records of formats 1 and 2, which have the same fields, to that shape.
//!
//! A field is left out while it is `None`, false or empty, and such a field can be added to the current format. Any
//! other change needs a new format, a migration, and fixtures.

mod codec;
mod from_v2;
mod plain;
mod v3;

pub use self::codec::{Damage, Fields, Stored, object, unless_absent, variant, variant_of};
pub use self::v3::FORMAT;
