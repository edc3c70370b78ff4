//! The pinned kubectl is the judge of how Keelson reads and writes YAML.

use keelson_local_stack::KUBERNETES;
use keelson_manifest::yaml;
use serde_json::{Value, json};

use crate::render::program;

/// Separated by blanks.
const SCALARS: &str = "
    4e51729 1e308 1e309 -1e999 1e-999 1234e56 12e3 1E3 1e+3 1e e3 0e0 00e1234 1.e3 .5e1 1.5e300 1e21 1e19 1e6 1e-5
    0 -0 +0 -0.0 7 +7 -7 --7 +-7 010 -010 08 09.5 0019 0o17 0O17 0o8 0x1F 0X1f -0x1F +0x1F 0x 0xg 0x+1 0x1p3 0x1.8
    0b101 0B101 -0b101 0b-101 0b2 1_000 1__0 1_ _1 -_1 0_x1F 0x_1F 0_7 1_0.5 1._5 .5_5 ._5 .5_ 1,000
    1.0 1.30 1.34.3 1. .5 -.5 +.5 . .. 0.1 0.0001 123456.7 1234567.8 3.14159265358979 1234567890123456789.0
    9007199254740993 9223372036854775807 -9223372036854775808 -9223372036854775809 +9223372036854775808
    123456789012345678901234567890 0xFFFFFFFFFFFFFFFFF 0777777777777777777777777
    y Y yes Yes YES yEs n N no No NO nO on On ON oN off Off OFF oFF true True TRUE tRUE false False FALSE t f
    nULL nil None inf -inf +inf Infinity -Infinity nan NaN +nan .iNF -.nan .infinity
    1:30 190:20:30 1:30.5 12:34:56 2026-01-31 2026-1-1 2026-01-31T12:00:00Z 2026-01-31t12:00:00.5+01:00 2026-13-45
    = é 1é 0é 10.0.0.1 10.0.0.0/8 1Gi 100m 5% v1.34 -a";
/// kubectl refuses each of these as a key, or as a value.
const ONLY_VALUES: &str = "~ null Null NULL 9223372036854775808 18446744073709551615 0xFFFFFFFFFFFFFFFF";
const ONLY_KEYS: &str = ".inf .Inf .INF +.inf -.inf .nan .NaN .NAN";

const OTHER_FORMS: [&str; 22] = [
    "'010'",
    "\"yes\"",
    "!!str 010",
    "!!str",
    "!!int '0x10'",
    "!!float 1",
    "!!bool 'on'",
    "!!null ''",
    "!!binary aGVsbG8=",
    "!!timestamp 2026-01-31",
    "! 12",
    "!own 12",
    "",
    "<<",
    "2026-01-31 12:00:00",
    "|\n    010",
    ">-\n    yes",
    "[&a 0x10, *a, {*a : b}, {&c on: d}, *c]",
    "{a: 1, a: 2}",
    "[&m {a: 1, b: 1}, {a: 2, <<: *m, b: 2}, {<<: [{a: 3}, *m]}]",
    "{'<<': {a: 1}}",
    "\"\\x41\\u00e9\\n\"",
];
const REFUSED_FORMS: [&str; 6] = ["!!int a", "!!bool 1", "!!binary '%'", "{<<: 1}", "{[a]: b}", "*nowhere"];

fn object(cases: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Table\nmetadata: {{name: table}}\ncases:\n{cases}")
}

fn list(entries: impl IntoIterator<Item = String>) -> String {
    object(&entries.into_iter().map(|entry| format!("- {entry}\n")).collect::<String>())
}

async fn by_kubectl(text: &str) -> anyhow::Result<Value> {
    let kubectl = program(KUBERNETES, "kubectl").await.env("KUBERC", "off").env("KUBECONFIG", "/dev/null");
    let printed = kubectl.args(["annotate", "--local", "-f", "-", "-o", "json", "a=b"]).input(text).text().await?;
    Ok(serde_json::from_str::<Value>(&printed)?["cases"].take())
}

/// JSON does not tell the two kinds of number apart, and kubectl prints a large float with all its digits.
fn is_same(ours: &Value, theirs: &Value) -> bool {
    let is_large = |number: f64| number.abs() >= i64::MAX as f64;
    let are_close = |(ours, theirs): (f64, f64)| is_large(ours) && (ours / theirs - 1.0).abs() < 1e-15;
    ours == theirs || (ours.is_f64() && ours.as_f64().zip(theirs.as_f64()).is_some_and(are_close))
}

#[tokio::test]
async fn scalars_are_read_as_kubectl_reads_them() {
    let values = SCALARS.split_whitespace().chain(ONLY_VALUES.split(' ')).chain(OTHER_FORMS).map(str::to_owned);
    let keys = SCALARS.split_whitespace().chain(ONLY_KEYS.split(' '));
    let entries: Vec<String> = values.chain(keys.map(|key| format!("{key}: key"))).collect();
    let text = list(entries.clone());
    let (ours, theirs) = (yaml::documents(&text).unwrap().remove(0)["cases"].take(), by_kubectl(&text).await.unwrap());
    assert_eq!(theirs.as_array().unwrap().len(), entries.len());
    let differences = entries.iter().enumerate().filter(|(index, _)| !is_same(&ours[index], &theirs[index]));
    let differences = differences.map(|(index, entry)| format!("{entry} is {}, not {}", theirs[index], ours[index]));
    assert_eq!(differences.collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn what_kubectl_refuses_is_refused() {
    let keys = ONLY_VALUES.split(' ').map(|key| format!("{key}: key"));
    for entry in ONLY_KEYS.split(' ').chain(REFUSED_FORMS).map(str::to_owned).chain(keys) {
        let text = list([entry]);
        let refusal = format!("{:#}", by_kubectl(&text).await.expect_err(&text));
        assert!(refusal.contains("error parsing"), "{refusal}");
        assert!(yaml::documents(&text).is_err(), "{text}");
    }
}

/// `-o yaml`, `keelson crd` and the kubeconfigs are written with this library.
#[tokio::test]
async fn text_that_keelson_writes_is_still_text_to_kubectl() {
    let texts = [SCALARS, ONLY_VALUES, ONLY_KEYS, "<<"].into_iter().flat_map(str::split_whitespace);
    let cases: Value = texts.map(|text| json!({text: text})).collect();
    let text = object(&serde_saphyr::to_string(&cases).unwrap());
    assert_eq!(by_kubectl(&text).await.unwrap(), cases);
    assert_eq!(yaml::documents(&text).unwrap()[0]["cases"], cases);
}
