mod access;
mod admission;
mod autoscaling;
mod aws;
mod bad_input;
mod bare_hosts;
mod bundles;
mod chaos;
mod cloud_faults;
mod console;
mod control_plane;
mod dist;
mod from_release;
mod gke;
mod ha;
mod hardening;
mod large;
mod lifecycle;
mod machines;
mod maintenance;
mod mistakes;
mod moving;
mod networks;
mod overload;
mod placement;
mod providers;
mod recovery;
mod release;
mod replacement;
mod restarts;
mod rotation;
mod secrets;
mod self_hosted;
mod services;
mod settings;
mod static_pools;
mod takeover;
mod templates;
mod tenants;
mod tuning;
mod upgrade;

use anyhow::{Result, ensure};
use futures::FutureExt;

use crate::Run;

pub struct Scenario {
    pub name: &'static str,
    /// Part of `./dev test`.
    core: bool,
    pub run: Run<()>,
}

static SCENARIOS: &[Scenario] = &[
    Scenario { name: "lifecycle", core: true, run: |keelson| lifecycle::run(keelson).boxed_local() },
    Scenario { name: "bad-input", core: true, run: |keelson| bad_input::run(keelson).boxed_local() },
    Scenario { name: "admission", core: true, run: |keelson| admission::run(keelson).boxed_local() },
    Scenario { name: "static-pools", core: true, run: |keelson| static_pools::run(keelson).boxed_local() },
    Scenario { name: "control-plane", core: true, run: |keelson| control_plane::run(keelson).boxed_local() },
    Scenario { name: "console", core: false, run: |keelson| console::run(keelson).boxed_local() },
    Scenario { name: "restarts", core: false, run: |keelson| restarts::run(keelson).boxed_local() },
    Scenario { name: "self-hosted", core: false, run: |keelson| self_hosted::run(keelson).boxed_local() },
    Scenario { name: "secrets", core: false, run: |keelson| secrets::run(keelson).boxed_local() },
    Scenario { name: "hardening", core: false, run: |keelson| hardening::run(keelson).boxed_local() },
    Scenario { name: "tuning", core: false, run: |keelson| tuning::run(keelson).boxed_local() },
    Scenario { name: "access", core: false, run: |keelson| access::run(keelson).boxed_local() },
    Scenario { name: "rotation", core: false, run: |keelson| rotation::run(keelson).boxed_local() },
    Scenario { name: "maintenance", core: false, run: |keelson| maintenance::run(keelson).boxed_local() },
    Scenario { name: "tenants", core: false, run: |keelson| tenants::run(keelson).boxed_local() },
    Scenario { name: "settings", core: false, run: |keelson| settings::run(keelson).boxed_local() },
    Scenario { name: "replacement", core: false, run: |keelson| replacement::run(keelson).boxed_local() },
    Scenario { name: "bare-hosts", core: false, run: |keelson| bare_hosts::run(keelson).boxed_local() },
    Scenario { name: "networks", core: false, run: |keelson| networks::run(keelson).boxed_local() },
    Scenario { name: "machines", core: false, run: |keelson| machines::run(keelson).boxed_local() },
    Scenario { name: "ha", core: false, run: |keelson| ha::run(keelson).boxed_local() },
    Scenario { name: "services", core: false, run: |keelson| services::run(keelson).boxed_local() },
    Scenario { name: "upgrade", core: false, run: |keelson| upgrade::run(keelson).boxed_local() },
    Scenario { name: "recovery", core: false, run: |keelson| recovery::run(keelson).boxed_local() },
    Scenario { name: "bundles-fleet", core: false, run: |keelson| bundles::fleet(keelson).boxed_local() },
    Scenario { name: "bundles-objects", core: false, run: |keelson| bundles::objects(keelson).boxed_local() },
    Scenario { name: "bundles-charts", core: false, run: |keelson| bundles::charts(keelson).boxed_local() },
    Scenario { name: "autoscaling", core: false, run: |keelson| autoscaling::run(keelson).boxed_local() },
    Scenario { name: "providers", core: false, run: |keelson| providers::run(keelson).boxed_local() },
    Scenario { name: "aws", core: false, run: |keelson| aws::run(keelson).boxed_local() },
    Scenario { name: "cloud-faults", core: false, run: |keelson| cloud_faults::run(keelson).boxed_local() },
    Scenario { name: "gke", core: false, run: |keelson| gke::run(keelson).boxed_local() },
    Scenario { name: "placement", core: false, run: |keelson| placement::run(keelson).boxed_local() },
    Scenario { name: "templates", core: false, run: |keelson| templates::run(keelson).boxed_local() },
    Scenario { name: "chaos-kills", core: false, run: |keelson| chaos::kills(keelson).boxed_local() },
    Scenario { name: "chaos-servers", core: false, run: |keelson| chaos::servers(keelson).boxed_local() },
    Scenario { name: "chaos-replicas", core: false, run: |keelson| chaos::replicas(keelson).boxed_local() },
    Scenario { name: "chaos-deletion", core: false, run: |keelson| chaos::deletion(keelson).boxed_local() },
    Scenario { name: "mistakes-consent", core: false, run: |keelson| mistakes::consent::run(keelson).boxed_local() },
    Scenario { name: "mistakes-input", core: false, run: |keelson| mistakes::input::run(keelson).boxed_local() },
    Scenario {
        name: "mistakes-snapshots",
        core: false,
        run: |keelson| mistakes::snapshots::run(keelson).boxed_local(),
    },
    Scenario { name: "mistakes-state", core: false, run: |keelson| mistakes::state::run(keelson).boxed_local() },
    Scenario { name: "mistakes-nodes", core: false, run: |keelson| mistakes::nodes::run(keelson).boxed_local() },
    Scenario { name: "mistakes-outage", core: false, run: |keelson| mistakes::outage::run(keelson).boxed_local() },
    Scenario { name: "overload", core: false, run: |keelson| overload::run(keelson).boxed_local() },
    Scenario { name: "move", core: false, run: |keelson| moving::run(keelson).boxed_local() },
    Scenario { name: "release", core: false, run: |keelson| release::run(keelson).boxed_local() },
    Scenario { name: "takeover-claudie", core: false, run: |keelson| takeover::claudie::run(keelson).boxed_local() },
    Scenario { name: "takeover-kubeadm", core: false, run: |keelson| takeover::run(keelson).boxed_local() },
    Scenario { name: "takeover-single", core: false, run: |keelson| takeover::single::run(keelson).boxed_local() },
    Scenario { name: "from-release", core: false, run: |keelson| from_release::run(keelson).boxed_local() },
    Scenario { name: "large", core: false, run: |keelson| large::run(keelson).boxed_local() },
    Scenario { name: "dist", core: false, run: |keelson| dist::run(keelson).boxed_local() },
];

pub fn choose(names: &[String]) -> Result<Vec<&'static Scenario>> {
    let is_named = |scenario: &Scenario, name: &str| match name {
        "all" => true,
        "core" => scenario.core,
        "bundles" | "chaos" | "mistakes" | "takeover" => scenario.name.starts_with(&format!("{name}-")),
        _ => name == scenario.name,
    };
    let known = SCENARIOS.iter().map(|scenario| scenario.name).collect::<Vec<_>>().join(", ");
    ensure!(!names.is_empty(), "name a scenario: core, bundles, chaos, mistakes, takeover, all, {known}");
    for name in names {
        ensure!(
            SCENARIOS.iter().any(|scenario| is_named(scenario, name)),
            "there is no scenario {name}; there are core, bundles, chaos, mistakes, takeover, all, {known}"
        );
    }
    Ok(SCENARIOS.iter().filter(|scenario| names.iter().any(|name| is_named(scenario, name))).collect())
}
