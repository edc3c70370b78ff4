//! `${values.a.b}` and `${cluster.name}` in the strings of parsed objects, so that a value can never become YAML of
//! its own. Any other `${...}` is somebody's shell script.

use serde_json::Value;

use super::{ObjectError, SourceError};
use crate::Values;

const CLUSTER_NAME: &str = "cluster.name";
const VALUES: &str = "values.";

/// Takes what it inserts from `budget`, in bytes.
pub fn fill(object: &mut Value, values: &Values, cluster: &str, budget: &mut usize) -> Result<(), ObjectError> {
    let cluster = Value::from(cluster);
    let mut look_up = |name: &str| {
        let value = if name == CLUSTER_NAME { &cluster } else { find(values, name).ok_or_else(|| unset(name))? };
        *budget = budget.checked_sub(value.to_string().len()).ok_or_else(|| ObjectError {
            cause: "the values that are filled in take over 16 MiB".to_owned(),
            remedy: "use fewer or smaller ones",
        })?;
        Ok(value.clone())
    };
    for_each_string(object, &mut |text| filled(text, &mut look_up).map(Some))
}

/// Refuses a placeholder that no cluster can have a value for.
pub(crate) fn check_placeholders(objects: &[Value], layers: &[&Values]) -> Result<(), SourceError> {
    let mut look_up = |name: &str| {
        let is_set = name == CLUSTER_NAME || layers.iter().any(|values| find(values, name).is_some());
        is_set.then_some(Value::Null).ok_or_else(|| unset(name))
    };
    objects.iter().zip(1..).try_for_each(|(object, number)| {
        for_each_string(&mut object.clone(), &mut |text| filled(text, &mut look_up).map(|_| None))
            .map_err(|fault| SourceError::Object { number, fault })
    })
}

fn find<'a>(values: &'a Values, name: &str) -> Option<&'a Value> {
    let mut keys = name.strip_prefix(VALUES)?.split('.');
    let first = values.0.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

fn unset(name: &str) -> ObjectError {
    ObjectError { cause: format!("it uses ${{{name}}}, which is not set"), remedy: "add it to values" }
}

/// A string that is one placeholder and nothing else takes the value's type.
fn filled(text: &str, look_up: &mut impl FnMut(&str) -> Result<Value, ObjectError>) -> Result<Value, ObjectError> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        done += before;
        let is_ours =
            after.starts_with(VALUES) || after.strip_prefix(CLUSTER_NAME).is_some_and(|end| end.starts_with('}'));
        if !is_ours {
            (done, rest) = (done + "${", after);
            continue;
        }
        let Some((name, after)) = after.split_once('}') else { return Ok((done + "${" + after).into()) };
        let value = look_up(name)?;
        if done.is_empty() && after.is_empty() {
            return Ok(value);
        }
        (done, rest) = (done + &value.as_str().map_or_else(|| value.to_string(), str::to_owned), after);
    }
    Ok((done + rest).into())
}

/// Replaces each string for which `change` returns a value.
pub fn for_each_string<E>(
    value: &mut Value,
    change: &mut impl FnMut(&str) -> Result<Option<Value>, E>,
) -> Result<(), E> {
    match value {
        Value::String(text) => change(text).map(|changed| changed.into_iter().for_each(|changed| *value = changed)),
        Value::Array(items) => items.iter_mut().try_for_each(|item| for_each_string(item, change)),
        Value::Object(entries) => entries.values_mut().try_for_each(|entry| for_each_string(entry, change)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled_within(text: &str, mut budget: usize) -> Result<Value, String> {
        let values = serde_json::from_value(json!({"n": 3, "a": {"text": "x\nkind: ${values.n}"}})).unwrap();
        let mut object = json!(text);
        fill(&mut object, &values, "prod", &mut budget).map(|()| object).map_err(|error| error.to_string())
    }

    #[test]
    fn a_value_stays_a_value_and_a_script_stays_a_script() {
        let fill = |text| filled_within(text, 100);
        assert_eq!(fill("${values.n}"), Ok(json!(3)));
        assert_eq!(fill("${cluster.name}-${values.n} ${values.a.text}"), Ok(json!("prod-3 x\nkind: ${values.n}")));
        assert_eq!(fill("echo ${HOME} ${x:-${values.n}} ${"), Ok(json!("echo ${HOME} ${x:-3} ${")));
        assert_eq!(fill("a ${values.n"), Ok(json!("a ${values.n")));
        assert_eq!(fill("${values.m}"), Err("it uses ${values.m}, which is not set; add it to values".into()));
    }

    #[test]
    fn what_is_filled_in_has_a_limit() {
        assert_eq!(filled_within(&"${values.n}".repeat(3), 3), Ok(json!("333")));
        assert!(filled_within(&"${values.n}".repeat(4), 3).unwrap_err().contains("take over"));
    }
}
