//! The preview of an update of 2,000 nodes and of 200, as the webhook and `keelson plan` make it.

use std::time::Instant;

use anyhow::{Result, ensure};
use keelson_manifest::Spec;
use keelson_planner::preview::{Existing, preview};
use serde_json::json;

use super::{
    figure::{Figure, Series},
    plan::{SIZES, TARGET, checked, manifest},
};

const ROUNDS: usize = 11;
const LONGEST_MILLISECONDS: f64 = 2000.0;

#[derive(Clone, Copy)]
struct Cluster {
    version: &'static str,
    image: &'static str,
    max_pods: u16,
    strategy: &'static str,
}

const BEFORE: Cluster = Cluster { version: "1.33", image: "first", max_pods: 110, strategy: "InPlace" };
const UPDATES: [(&str, Cluster); 4] = [
    ("an upgrade", Cluster { version: "1.34", ..BEFORE }),
    ("an upgrade by surge", Cluster { version: "1.34", strategy: "Surge", ..BEFORE }),
    ("every pool replaced", Cluster { image: "second", ..BEFORE }),
    ("every kubelet restarted", Cluster { max_pods: 90, ..BEFORE }),
];

pub fn run() -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (name, after) in UPDATES {
        let updates = [update(SIZES[0], after)?, update(SIZES[1], after)?];
        let mut times = SIZES.map(|nodes| Series::new(format!("{nodes} nodes, {name}"), "ms"));
        for _ in 0..ROUNDS {
            for ((existing, wanted), times) in updates.iter().zip(&mut times) {
                let started = Instant::now();
                let shown = preview(wanted, &[], existing);
                times.add(started.elapsed().as_secs_f64() * 1000.0);
                ensure!(!shown.changes.is_empty() && shown.holds.is_empty(), "{name} is not played: {:?}", shown.holds);
            }
        }
        let [large, small] = times;
        figures
            .extend([Figure::at_most_times(&large, TARGET, &small), Figure::never_above(&large, LONGEST_MILLISECONDS)]);
    }
    Ok(figures)
}

fn update(nodes: usize, after: Cluster) -> Result<(Vec<Existing>, Spec)> {
    Ok((Existing::reached_by(&spec(nodes, BEFORE)?, &[]), spec(nodes, after)?))
}

fn spec(nodes: usize, Cluster { version, image, max_pods, strategy }: Cluster) -> Result<Spec> {
    let mut manifest = manifest(nodes, image)?;
    manifest.cluster()["version"] = json!(version);
    manifest.cluster()["maxPodsPerNode"] = json!(max_pods);
    let pools = manifest.0["spec"]["nodePools"]["dynamic"].as_array_mut().into_iter().flatten();
    pools.filter(|pool| pool["name"] != "control").for_each(|pool| pool["upgrade"] = json!({"strategy": strategy}));
    checked(&manifest)
}
