//! The type and value that kubectl gives a scalar. The tests compare them with those of the real kubectl.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// A key that is a float is written with an exponent unless its power of ten is among these.
const PLAIN_KEY_POWERS: std::ops::Range<i32> = -4..6;

pub(super) enum Scalar {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// One with no quotes and no tag. Dates and times stay text.
    pub fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Boolean(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
                Self::Boolean(false)
            }
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ => number(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        }
    }

    /// `None` if the text is not of the tag's type. A tag that kubectl does not know makes it text.
    pub fn tagged(tag: &str, text: &str) -> Option<Self> {
        match (tag.strip_prefix("tag:yaml.org,2002:"), Self::plain(text)) {
            (Some("null"), found @ Self::Null)
            | (Some("bool"), found @ Self::Boolean(_))
            | (Some("int"), found @ Self::Integer(_))
            | (Some("float"), found @ Self::Float(_)) => Some(found),
            (Some("float"), Self::Integer(whole)) => Some(Self::Float(whole as f64)),
            (Some("null" | "bool" | "int" | "float"), _) => None,
            (Some("binary"), _) => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
                Some(Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
            }
            _ => Some(Self::Text(text.to_owned())),
        }
    }

    /// `None` for a number that JSON does not have.
    pub fn into_value(self) -> Option<Value> {
        Some(match self {
            Self::Null => Value::Null,
            Self::Boolean(truth) => truth.into(),
            Self::Integer(whole) => i64::try_from(whole).map_or_else(|_| (whole as f64).into(), Value::from),
            Self::Float(number) if !number.is_finite() => return None,
            // kubectl writes JSON and reads it again, so 3.0 and 1e3 end up as whole numbers.
            Self::Float(number) => number.to_string().parse::<i64>().map_or_else(|_| number.into(), Value::from),
            Self::Text(text) => text.into(),
        })
    }

    /// `None` for what kubectl cannot use as a key.
    pub fn into_key(self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Boolean(truth) => Some(truth.to_string()),
            Self::Integer(whole) => i64::try_from(whole).ok().map(|whole| whole.to_string()),
            Self::Float(number) => Some(float_key(number as f32)),
            Self::Text(text) => Some(text),
        }
    }
}

fn number(text: &str) -> Option<Scalar> {
    let digits = text.replace('_', "");
    match text.chars().next()? {
        '0'..='9' | '+' | '-' => integer(&digits).map(Scalar::Integer).or_else(|| float(&digits)),
        '.' if has_underscores_only_between_digits(text) => float(&digits),
        _ => None,
    }
}

fn has_underscores_only_between_digits(text: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    text.match_indices('_').all(|(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
}

fn integer(text: &str) -> Option<i128> {
    // Only in this spelling may the sign follow the prefix.
    if let Some(whole) = text.strip_prefix("0b").and_then(|digits| i64::from_str_radix(digits, 2).ok()) {
        return Some(whole.into());
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    let whole = if text.starts_with('-') { -magnitude } else { magnitude };
    // Only a number with no sign may take all 64 bits.
    (unsigned == text || i64::try_from(whole).is_ok()).then_some(whole)
}

/// What is too large for a float, such as the commit 4e51729, is text. So are `-inf` and `+nan`, which Rust would take.
fn float(text: &str) -> Option<Scalar> {
    text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Scalar::Float)
}

/// kubectl keeps only single precision here.
fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, power)) if PLAIN_KEY_POWERS.contains(&power) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None if number.is_nan() => ".nan".to_owned(),
        None if number < 0.0 => "-.inf".to_owned(),
        None => ".inf".to_owned(),
    }
}
