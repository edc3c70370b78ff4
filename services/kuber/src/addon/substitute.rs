//! Changes to the strings of parsed objects, so that a value can never become YAML of its own.

use anyhow::{Context, Result};
use keelson_artifacts::Overrides;
use serde_json::Value;

use super::object::Object;

/// Replaces each `${values.a.b}` and `${cluster.name}`. Any other `${...}` is somebody's shell script.
pub fn fill(mut objects: Vec<Object>, known: &Value) -> Result<Vec<Object>> {
    for object in &mut objects {
        let name = object.to_string();
        for_each_string(&mut object.0, &mut |text| filled(text, known).map(Some)).with_context(|| name.clone())?;
        *object = Object::new(object.0.take()).with_context(|| name)?;
    }
    Ok(objects)
}

/// A string that is one placeholder and nothing else takes the value's type.
fn filled(text: &str, known: &Value) -> Result<Value> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        done += before;
        let placeholder =
            after.split_once('}').filter(|(name, _)| name.starts_with("values.") || *name == "cluster.name");
        let Some((name, after)) = placeholder else {
            (done, rest) = (done + "${", after);
            continue;
        };
        let value = name.split('.').try_fold(known, |value, key| value.get(key));
        let value = value.with_context(|| format!("it uses ${{{name}}}, which is not set; add it to values"))?;
        if done.is_empty() && after.is_empty() {
            return Ok(value.clone());
        }
        (done, rest) = (done + &value.as_str().map_or_else(|| value.to_string(), str::to_owned), after);
    }
    Ok((done + rest).into())
}

/// Longhorn names images in arguments and variables too. A mirror needs no change, since containerd knows of it.
pub fn replace_images(object: &mut Value, overrides: &Overrides) {
    if !overrides.replacements.is_empty() {
        let _ =
            for_each_string(object, &mut |text| Ok(overrides.replaced_image(text).map(|image| image.image().into())));
    }
}

fn for_each_string(value: &mut Value, change: &mut impl FnMut(&str) -> Result<Option<Value>>) -> Result<()> {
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

    #[test]
    fn a_value_stays_a_value_and_a_script_stays_a_script() {
        let known = json!({"values": {"n": 3, "a": {"text": "x\nkind: ${values.n}"}}, "cluster": {"name": "prod"}});
        let fill = |text| filled(text, &known).map_err(|error| error.to_string());
        assert_eq!(fill("${values.n}"), Ok(json!(3)));
        assert_eq!(fill("${cluster.name}-${values.n} ${values.a.text}"), Ok(json!("prod-3 x\nkind: ${values.n}")));
        assert_eq!(fill("echo ${HOME} ${x:-${values.n}} ${"), Ok(json!("echo ${HOME} ${x:-3} ${")));
        assert_eq!(fill("${values.m}"), Err("it uses ${values.m}, which is not set; add it to values".into()));
    }

    #[test]
    fn a_replaced_image_is_replaced_wherever_it_is_named() {
        let overrides =
            Overrides { replacements: [("r.test/a:1".into(), "own.test/a:2".into())].into(), ..Default::default() };
        let mut object = json!({"image": "r.test/a:1", "args": ["--engine", "r.test/a:1", "r.test/b:1"]});
        replace_images(&mut object, &overrides);
        assert_eq!(object, json!({"image": "own.test/a:2", "args": ["--engine", "own.test/a:2", "r.test/b:1"]}));
    }
}
