//! The rules on upgrades, drains, certificates and snapshots.

use std::time::Duration;

use crate::{FieldPath, Problem, Spec, Strategy, Upgrade, duration, findings::Findings};

/// That of the cluster's certificate authorities.
const LONGEST: Duration = Duration::from_hours(10 * 365 * 24);

pub(super) fn check(spec: &Spec, findings: &mut Findings) {
    for (path, cluster) in spec.clusters_with_paths() {
        let every = cluster.etcd_snapshots.as_ref().and_then(|snapshots| snapshots.every.as_ref());
        check_duration(cluster.force_drain_after.as_ref(), Duration::ZERO, path.field("forceDrainAfter"), findings);
        check_duration(
            cluster.certificate_lifetime.as_ref(),
            Duration::from_mins(10),
            path.field("certificateLifetime"),
            findings,
        );
        check_duration(every, Duration::from_mins(1), path.field("etcdSnapshots").field("every"), findings);
    }
    let dynamic = spec.dynamic_pools_with_paths().map(|(path, pool)| (path, &pool.upgrade, false));
    let pools = dynamic.chain(spec.static_pools_with_paths().map(|(path, pool)| (path, &pool.upgrade, true)));
    for (path, upgrade, is_static) in pools {
        upgrade.iter().for_each(|upgrade| check_upgrade(upgrade, is_static, path.field("upgrade"), findings));
    }
}

fn check_upgrade(upgrade: &Upgrade, is_static: bool, path: FieldPath, findings: &mut Findings) {
    let strategy = upgrade.strategy.unwrap_or_default();
    if is_static && strategy != Strategy::InPlace {
        return findings.refuse(
            path.field("strategy"),
            strategy,
            "Keelson cannot make new static hosts",
            "use InPlace",
        );
    }
    check_duration(upgrade.soak.as_ref(), Duration::ZERO, path.field("soak"), findings);
    for (field, is_set, applies) in [
        ("maxSurge", upgrade.max_surge.is_some(), strategy == Strategy::Surge),
        ("maxUnavailable", upgrade.max_unavailable.is_some(), strategy != Strategy::BlueGreen),
        ("soak", upgrade.soak.is_some(), strategy == Strategy::BlueGreen),
    ] {
        if is_set && !applies {
            findings.add(Problem::error(
                path.field(field),
                format!("{strategy} has no use for it"),
                "remove it, or change strategy",
            ));
        }
    }
    let is_stuck = match strategy {
        Strategy::InPlace => upgrade.max_unavailable == Some(0),
        Strategy::Surge => upgrade.max_surge == Some(0) && upgrade.max_unavailable.unwrap_or(0) == 0,
        Strategy::BlueGreen => false,
    };
    if is_stuck {
        findings.add(Problem::error(path.field("maxUnavailable"), "no node could ever be upgraded", "allow 1 or more"));
    }
}

pub(super) fn check_duration(written: Option<&String>, least: Duration, path: FieldPath, findings: &mut Findings) {
    let allowed = least..=LONGEST;
    if let Some(written) = written.filter(|text| !duration(text).is_some_and(|time| allowed.contains(&time))) {
        let cause = format!("this is not a time from {} to ten years", humantime::format_duration(least));
        findings.refuse(path, written, cause, "write it like 30m, 12h or 90d");
    }
}
