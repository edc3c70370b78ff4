//! How a value is written and read, and the two macros that list a type's stored names.

use serde_json::{Map, Value};

pub trait Stored: Sized {
    fn store(&self) -> Value;

    fn load(value: Value) -> Result<Self, Damage>;

    /// What a field of this type is when it is left out. `None` if it must be there.
    fn absent() -> Option<Self> {
        None
    }

    /// Whether it equals `absent`.
    fn is_absent(&self) -> bool {
        false
    }
}

/// Why a stored value cannot be read. It names the place, and never quotes the value, which may be a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{} {cause}", if path.is_empty() { "it" } else { path.trim_start_matches('.') })]
pub struct Damage {
    path: String,
    cause: &'static str,
}

impl Damage {
    pub const MALFORMED: Self = Self { path: String::new(), cause: "has the wrong form" };
    pub const MISSING: Self = Self { path: String::new(), cause: "is missing" };
    pub const UNKNOWN: Self = Self { path: String::new(), cause: "is unknown to this release of Keelson" };

    pub fn within(self, field: &str) -> Self {
        Self { path: format!(".{field}{}", self.path), ..self }
    }
}

/// A stored value that is being read, field by field or whole.
pub struct Fields(pub Value);

impl Fields {
    pub fn take<T: Stored>(&mut self, name: &str) -> Result<T, Damage> {
        let read = match self.0.as_object_mut().ok_or(Damage::MALFORMED)?.remove(name) {
            None | Some(Value::Null) => T::absent().ok_or(Damage::MISSING),
            Some(value) => T::load(value),
        };
        read.map_err(|damage| damage.within(name))
    }

    /// `what` is for the error.
    pub fn take_whole<T: Stored>(&mut self, what: &str) -> Result<T, Damage> {
        if self.0.is_null() { Err(Damage::MISSING.within(what)) } else { T::load(self.0.take()) }
    }

    /// Refuses whatever was not taken.
    pub fn finish(self) -> Result<(), Damage> {
        match self.0 {
            Value::Null => Ok(()),
            Value::Object(rest) => rest.keys().next().map_or(Ok(()), |name| Err(Damage::UNKNOWN.within(name))),
            _ => Err(Damage::MALFORMED),
        }
    }
}

pub fn unless_absent(value: &impl Stored) -> Option<Value> {
    (!value.is_absent()).then(|| value.store())
}

pub fn object<const N: usize>(fields: [(&str, Option<Value>); N]) -> Value {
    Value::Object(fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}

/// Its name alone, or an object with its name as the one key.
pub fn variant(name: &str, content: Option<Value>) -> Value {
    content.map_or_else(|| name.into(), |content| Value::Object(Map::from_iter([(name.to_owned(), content)])))
}

pub fn variant_of(value: Value) -> Result<(String, Fields), Damage> {
    match value {
        Value::String(name) => Ok((name, Fields(Value::Null))),
        Value::Object(object) if object.len() == 1 => {
            object.into_iter().next().map(|(name, content)| (name, Fields(content))).ok_or(Damage::MALFORMED)
        }
        _ => Err(Damage::MALFORMED),
    }
}

/// Lists the stored names of structs' fields, as `"name": field`. A new field does not compile until it is listed.
#[macro_export]
macro_rules! stored_structs {
    ($($type:ident $(<$parameter:ident>)? { $($name:literal: $field:ident),+ $(,)? })+) => {$(
        impl $(<$parameter: $crate::stored::Stored>)? $crate::stored::Stored for $type $(<$parameter>)? {
            fn store(&self) -> ::serde_json::Value {
                $crate::stored::object([$(($name, $crate::stored::unless_absent(&self.$field))),+])
            }

            fn load(value: ::serde_json::Value) -> ::std::result::Result<Self, $crate::stored::Damage> {
                let mut fields = $crate::stored::Fields(value);
                let loaded = Self { $($field: fields.take($name)?),+ };
                fields.finish().map(|()| loaded)
            }

            fn absent() -> Option<Self> {
                Some(Self { $($field: $crate::stored::Stored::absent()?),+ })
            }

            fn is_absent(&self) -> bool {
                $($crate::stored::Stored::is_absent(&self.$field))&&+
            }
        }
    )+};
}

/// Lists the stored names of enums' variants, and of their fields.
#[macro_export]
macro_rules! stored_enums {
    ($($type:ident {
        $($name:literal: $variant:ident $(($inner:ident))? $({ $($field_name:literal: $field:ident),+ })?),+ $(,)?
    })+) => {$(
        impl $crate::stored::Stored for $type {
            fn store(&self) -> ::serde_json::Value {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),+ })? => {
                        let content = [
                            $($crate::stored::Stored::store($inner))?
                            $($crate::stored::object([$(($field_name, $crate::stored::unless_absent($field))),+]))?
                        ];
                        $crate::stored::variant($name, content.into_iter().next())
                    }
                )+}
            }

            fn load(value: ::serde_json::Value) -> ::std::result::Result<Self, $crate::stored::Damage> {
                let (name, mut content) = $crate::stored::variant_of(value)?;
                let read = |_content: &mut $crate::stored::Fields| match name.as_str() {
                    $($name => Ok(Self::$variant
                        $(($crate::stored::Fields::take_whole(_content, stringify!($inner))?))?
                        $({ $($field: _content.take($field_name)?),+ })?
                    ),)+
                    _ => Err($crate::stored::Damage::UNKNOWN),
                };
                let loaded = read(&mut content).and_then(|loaded| content.finish().map(|()| loaded));
                loaded.map_err(|damage| damage.within(&name))
            }
        }
    )+};
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, PartialEq)]
    struct Host {
        has_joined: bool,
        port: u16,
        disks: Option<Vec<String>>,
        state: State,
    }

    #[derive(Debug, PartialEq)]
    enum State {
        Up,
        Moved(String),
        Down { is_dead: bool },
    }

    stored_structs!(Host { "joined": has_joined, "port": port, "disks": disks, "state": state });
    stored_enums!(State { "up": Up, "moved": Moved(to), "down": Down { "dead": is_dead } });

    #[test]
    fn values_are_stored_under_the_listed_names_and_only_absent_ones_are_left_out() {
        for (has_joined, disks, state, stored) in [
            (false, None, State::Up, json!({"port": 0, "state": "up"})),
            (false, Some(vec![]), State::Moved("x".into()), json!({"port": 0, "disks": [], "state": {"moved": "x"}})),
            (true, None, State::Down { is_dead: false }, json!({"joined": true, "port": 0, "state": {"down": {}}})),
        ] {
            let host = Host { has_joined, port: 0, disks, state };
            assert_eq!((host.store(), Host::load(stored.clone())), (stored, Ok(host)));
        }
    }

    #[test]
    fn what_is_unknown_missing_or_malformed_is_refused_by_its_place_and_not_quoted() {
        for (stored, refusal) in [
            (json!({"port": 1, "state": "up", "has_joined": true}), "has_joined is unknown to this release of Keelson"),
            (json!({"port": 1, "state": {"down": {"x": 1}}}), "state.down.x is unknown to this release of Keelson"),
            (json!({"port": 1, "state": "sideways"}), "state.sideways is unknown to this release of Keelson"),
            (json!({"state": "up"}), "port is missing"),
            (json!({"port": "hunter2", "state": "up"}), "port has the wrong form"),
            (json!({"port": 1, "state": {"up": 1}}), "state.up has the wrong form"),
            (json!([]), "it has the wrong form"),
        ] {
            assert_eq!(Host::load(stored).unwrap_err().to_string(), refusal);
        }
    }
}
