//! The console's HTML. Every value is escaped, since the templates' names end in .html.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use keelson_model::overview::ClusterHealth;
use minijinja::{Environment, value::Serde};
use serde_json::{Value, json};

use crate::status::{
    View,
    fleet::{self, Row},
};

const ROWS_ON_A_PAGE: usize = 100;

pub struct Pages(Environment<'static>);

impl Pages {
    pub fn new(token: &str) -> Result<Self> {
        let mut environment = Environment::new();
        environment.add_template("frame.html", include_str!("../../console/frame.html"))?;
        environment.add_template("fleet.html", include_str!("../../console/fleet.html"))?;
        environment.add_template("cluster.html", include_str!("../../console/cluster.html"))?;
        environment.add_global("token", token.to_owned());
        Ok(Self(environment))
    }

    fn render(&self, name: &str, values: Value) -> Result<String> {
        Ok(self.0.get_template(name)?.render(Serde(values))?)
    }

    pub fn missing(&self) -> Result<String> {
        self.render("frame.html", json!({}))
    }

    pub fn cluster(&self, mut shown: Value, outage: Option<String>) -> Result<String> {
        shown["outage"] = json!(outage);
        self.render("cluster.html", shown)
    }

    /// `query` may have `q`, whose words must all be in a row, and `page`.
    pub fn fleet<'a>(
        &self,
        views: impl IntoIterator<Item = &'a View>,
        query: &str,
        outage: Option<String>,
        now: Timestamp,
    ) -> Result<String> {
        let query = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()));
        let (filter, mut rows) = (query.get("q").map_or("", |text| text), fleet::rows(views, now));
        let mut counts = BTreeMap::<ClusterHealth, usize>::new();
        rows.iter().for_each(|row| *counts.entry(row.health).or_default() += 1);
        let words = filter.to_lowercase();
        rows.retain(|Row { namespace, manifest, cluster, version, health, .. }| {
            let text = format!("{namespace}/{manifest} {} {version} {health}", cluster.as_deref().unwrap_or_default())
                .to_lowercase();
            words.split_whitespace().all(|word| text.contains(word))
        });
        let pages = rows.len().div_ceil(ROWS_ON_A_PAGE).max(1);
        let page = query.get("page").and_then(|page| page.parse().ok()).unwrap_or(1).clamp(1, pages);
        let link = |page: usize| {
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("q", filter), ("page", &page.to_string())])
                .finish()
        };
        let values = json!({
            "outage": outage, "filter": filter, "counts": Vec::from_iter(counts), "matches": rows.len(), "page": page, "pages": pages,
            "rows": rows.chunks(ROWS_ON_A_PAGE).nth(page - 1).unwrap_or_default(),
            "previous": (page > 1).then(|| link(page - 1)), "next": (page < pages).then(|| link(page + 1)),
        });
        self.render("fleet.html", values)
    }
}
