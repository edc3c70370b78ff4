use std::collections::BTreeSet;

use keelson_model::{failure::FailureKind, report::Outcome, work::Step};
use keelson_planner::{
    Phase,
    desired::control_plane::api_servers,
    preview::{Existing, Preview, preview},
};
use proptest::{
    prelude::*,
    sample::{select, subsequence},
    test_runner::{Config, RngSeed},
};
use serde_json::json;

use crate::world::{CLUSTER, COMPUTE, CONTROL, Manifest, RACK, World, hosts};

fn manifests() -> impl Strategy<Value = Manifest> {
    let images = || select(vec!["ubuntu", "debian"]);
    let pools = subsequence(vec!["compute", "rack"], 0..=2);
    (
        1..4,
        images(),
        0..5,
        images(),
        pools,
        subsequence(vec![1, 2, 3, 4], 1..=3).prop_shuffle(),
        any::<bool>(),
        any::<bool>(),
        select(vec![None, Some(&["api"][..]), Some(&[][..])]),
        select(vec!["1.34.1", "1.34.3"]),
        select(vec![json!(null), json!({"strategy": "Surge"}), json!({"strategy": "BlueGreen", "soak": "0s"})]),
    )
        .prop_map(
            |(controls, control_image, workers, image, pools, rack, labelled, protected, roles, version, upgrade)| {
                roles
                    .map_or(Manifest::new(), |roles| Manifest::new().balanced(roles))
                    .set(CLUSTER, "version", version)
                    .set(COMPUTE, "upgrade", upgrade)
                    .pools(&["control"], &pools)
                    .set(CONTROL, "count", controls)
                    .set(CONTROL, "image", control_image)
                    .set(COMPUTE, "count", workers)
                    .set(COMPUTE, "image", image)
                    .set(COMPUTE, "labels", if labelled { json!({"team": "web"}) } else { json!({}) })
                    .set(RACK, "nodes", hosts(&rack))
                    .set(CLUSTER, "deletionProtection", protected)
            },
        )
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn previewing_a_reached_spec_gives_no_changes(manifest in manifests()) {
        prop_assert_eq!(preview(&manifest.spec(), &[], &Existing::reached_by(&manifest.spec(), &[])), Preview::default());
    }

    /// Each edit comes after some rounds of work, in which the tasks of one step fail.
    #[test]
    fn any_edits_at_any_time_end_in_a_state_that_plans_no_changes(
        edits in prop::collection::vec((manifests(), 0..30, select(vec![Step::Provision, Step::Prepare, Step::CheckMesh, Step::Join, Step::Drain, Step::Upgrade, Step::ConfigureBalancer, Step::RenewCertificates, Step::DeleteNode, Step::Observe]), any::<bool>()), 1..5),
    ) {
        let mut world = World::new(&edits[0].0);
        for (manifest, rounds, step, fails) in &edits {
            world.apply(manifest);
            for _ in 0..*rounds {
                world.plan();
                let nodes = || world.blueprint.nodes().map(|(_, node)| node);
                prop_assert_eq!(nodes().map(|node| &node.name).collect::<BTreeSet<_>>().len(), nodes().count());
                prop_assert_eq!(nodes().map(|node| node.address).collect::<BTreeSet<_>>().len(), nodes().count());
                prop_assert!(!world.inventory.is_initialised() || !api_servers(world.cluster(), &world.inventory).is_empty());
                world.finish(|other, _| if *fails && other == *step { Outcome::Failed(FailureKind::Other, "broken".into()) } else { Outcome::Done });
            }
        }
        let last = &edits[edits.len() - 1].0;
        let plan = world.apply(last).settle();
        prop_assert_eq!(plan.phase, Phase::Ready, "{:?}", plan.waits);
        prop_assert_eq!(world.count(Step::Init), 1);
        let reached = Existing { spec: world.spec, blueprint: world.blueprint, inventory: world.inventory, is_live: true };
        prop_assert_eq!(preview(&last.spec(), &[], &[reached]), Preview::default());
    }
}
