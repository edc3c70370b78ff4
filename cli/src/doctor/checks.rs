//! Judges what the record and the hosts say. An area that has no other line gets one that says it is well.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use keelson_crds::status::ClusterStatus;
use keelson_model::{
    blueprint::{Blueprint, KubeadmBlueprint},
    inventory::Inventory,
    mesh,
    names::NodeName,
    wait::{Severity, WaitReason},
    work::name_some,
};
use serde::Serialize;
use strum::VariantArray;

use super::hosts::{Examination, Hosts};
use crate::status::{View, fleet::brief};

/// The kubelet starts to evict pods at 85% of the image file system.
const FULL_DISK: u8 = 85;
const WORST_SKEW: i64 = 5;
const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(14 * 24);
const ETCDS_DEFAULT_QUOTA: u64 = 2 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub area: &'static str,
    pub verdict: Verdict,
    pub finding: String,
    pub remedy: Option<String>,
}

struct Area(&'static str, Vec<Check>);

impl Area {
    fn new(name: &'static str) -> Self {
        Self(name, Vec::new())
    }

    fn add(&mut self, verdict: Verdict, finding: String, remedy: impl Into<String>) {
        self.1.push(Check { area: self.0, verdict, finding, remedy: Some(remedy.into()) });
    }

    fn or_ok(mut self, finding: String) -> Vec<Check> {
        self.1.extend(self.1.is_empty().then_some(Check { area: self.0, verdict: Verdict::Ok, finding, remedy: None }));
        self.1
    }
}

/// The error of `hosts` says why none was asked.
pub fn all(
    manifest: &View,
    status: &ClusterStatus,
    blueprint: &Blueprint,
    inventory: &Inventory,
    hosts: &Result<Hosts, String>,
    now: Timestamp,
) -> Vec<Check> {
    let mut checks = of_status(manifest, status);
    let Some(cluster) = blueprint.kubeadm().filter(|_| !blueprint.is_released()) else { return checks };
    let answers = hosts.iter().flatten().filter_map(|(name, answer)| Some((name, answer.as_ref().ok()?))).collect();
    let doctor = Doctor { id: &status.id, cluster, inventory, answers, now };
    let areas = [doctor.hosts(hosts), doctor.mesh(), doctor.etcd(), doctor.certificates(status), doctor.snapshots()];
    checks.extend(areas.into_iter().flatten());
    checks
}

fn of_status(manifest: &View, status: &ClusterStatus) -> Vec<Check> {
    let mut area = Area::new("status");
    manifest.errors().for_each(|error| area.add(Verdict::Failed, error.to_owned(), "what follows may be out of date"));
    if !manifest.current {
        area.add(Verdict::Warning, "the operator has not seen the latest edit".into(), "if that lasts, check its pod");
    }
    for wait in &status.waits {
        let reason = WaitReason::VARIANTS.iter().find(|reason| reason.to_string() == wait.reason);
        let is_error = reason.is_some_and(|reason| reason.severity() == Severity::Error);
        area.add(
            if is_error { Verdict::Failed } else { Verdict::Warning },
            format!("{}: {}", wait.subject, wait.blocker),
            &wait.way_out,
        );
    }
    let unready = name_some(status.nodes.iter().filter(|node| node.stage == "NotReady").map(|node| &node.name));
    if !unready.is_empty() {
        area.add(Verdict::Failed, format!("Keelson has found {unready} not ready"), "see the lines below");
    }
    area.or_ok(format!(
        "{}, with {}/{} nodes ready and no wait",
        status.health, status.ready_nodes, status.wanted_nodes
    ))
}

struct Doctor<'a> {
    id: &'a str,
    cluster: &'a KubeadmBlueprint,
    inventory: &'a Inventory,
    answers: BTreeMap<&'a NodeName, &'a Examination>,
    now: Timestamp,
}

impl Doctor<'_> {
    fn hosts(&self, hosts: &Result<Hosts, String>) -> Vec<Check> {
        let mut area = Area::new("hosts");
        match hosts {
            Err(cause) => {
                area.add(Verdict::Warning, format!("none was asked: {cause}"), "that needs the metadata Secret")
            }
            Ok(hosts) if hosts.is_empty() => area.add(Verdict::Warning, "no node has started yet".into(), "wait"),
            Ok(_) => {}
        }
        for (name, cause) in hosts.iter().flatten().filter_map(|(name, answer)| Some((name, answer.as_ref().err()?))) {
            area.add(
                Verdict::Failed,
                format!("{name}: {cause}"),
                "check the machine, and that sshSources lets this one in",
            );
        }
        for (name, Examination { clock_skew, disk: (percent, folder), stopped_units, .. }) in &self.answers {
            for unit in stopped_units {
                let remedy = format!("run `keelson ssh --cluster {} {name} journalctl -u {unit}`", self.id);
                area.add(Verdict::Failed, format!("{name}: {unit} does not run"), remedy);
            }
            if *percent >= FULL_DISK {
                area.add(
                    Verdict::Warning,
                    format!("{name}: {folder} is {percent}% full"),
                    "free some room before pods are evicted",
                );
            }
            if clock_skew.saturating_abs() > WORST_SKEW {
                area.add(
                    Verdict::Warning,
                    format!("{name}: its clock is {clock_skew} s off this machine's"),
                    "check NTP on both",
                );
            }
        }
        area.or_ok(format!(
            "{} answer, run their services, have room on their disks and agree on the time",
            self.answers.len()
        ))
    }

    fn mesh(&self) -> Vec<Check> {
        let mut area = Area::new("mesh");
        let names = BTreeMap::from_iter(self.cluster.nodes().map(|(_, node)| (node.address, &node.name)));
        let mut unreached_from = BTreeMap::<_, Vec<_>>::new();
        for (name, answer) in &self.answers {
            let silent = answer.silent_peers.iter().flatten().filter_map(|address| names.get(address));
            silent.for_each(|peer| unreached_from.entry(peer).or_default().push(name));
        }
        let remedy = if self.cluster.lacks_wireguard { "check the network between them" } else { mesh::REMEDY };
        for (peer, others) in unreached_from {
            area.add(
                Verdict::Failed,
                format!("{peer} does not answer {}", name_some(others)),
                format!("if it is up, {remedy}"),
            );
        }
        let tried = self.answers.values().filter(|answer| answer.silent_peers.is_some()).count();
        if tried == 0 {
            area.add(Verdict::Warning, "no host has tried it".into(), "that needs a host that answers, and has ping");
        }
        area.or_ok(format!("{tried} nodes reach the control nodes and their neighbours"))
    }

    fn etcd(&self) -> Vec<Check> {
        let mut area = Area::new("etcd");
        let members =
            Vec::from_iter(self.answers.iter().filter_map(|(name, answer)| Some((name, answer.etcd.as_ref()?))));
        let joined = self
            .cluster
            .control_nodes()
            .filter(|(_, node)| node.is_intact() && self.inventory.of(node).member.joined)
            .count();
        if members.len() < joined.max(1) {
            let finding = format!("{} of {joined} members were asked", members.len());
            area.add(Verdict::Warning, finding, "that needs a host that answers, and has etcdctl");
        }
        for (name, etcd) in &members {
            let quota = etcd.quota.unwrap_or_else(|| self.configured_quota());
            if !etcd.has_quorum {
                let remedy = "bring the other control nodes back, or run `keelson etcd restore`";
                area.add(Verdict::Failed, format!("{name}: its member is down, or has no quorum"), remedy);
            } else if etcd.members != joined {
                let finding =
                    format!("{name}: it knows {} members, and there are {joined} control nodes", etcd.members);
                area.add(Verdict::Warning, finding, "unless one is joining or leaving, compare `etcdctl member list`");
            }
            for error in &etcd.errors {
                area.add(Verdict::Failed, format!("{name}: {error}"), "see EtcdAlarm in docs/troubleshooting.md");
            }
            if etcd.bytes / 4 > quota / 5 {
                let finding = format!("{name}: the database has {} of {} MiB", etcd.bytes >> 20, quota >> 20);
                area.add(Verdict::Warning, finding, "defragment it, or raise quota-backend-bytes in controlPlane.etcd");
            }
        }
        let largest = members.iter().map(|(_, etcd)| etcd.bytes).max().unwrap_or_default();
        area.or_ok(format!(
            "{joined} of {joined} members have a quorum and no alarm, with {} MiB",
            largest.div_ceil(1 << 20)
        ))
    }

    fn configured_quota(&self) -> u64 {
        let settings = self.cluster.control_plane.components.as_ref();
        settings
            .and_then(|all| all.etcd.extra_args.get("quota-backend-bytes"))
            .and_then(|bytes| bytes.parse().ok())
            .unwrap_or(ETCDS_DEFAULT_QUOTA)
    }

    fn certificates(&self, status: &ClusterStatus) -> Vec<Check> {
        let mut area = Area::new("certificates");
        let of_hosts = self
            .answers
            .iter()
            .filter_map(|(name, answer)| Some((format!("the API server's on {name}"), answer.api_certificate_expiry?)));
        let recorded =
            status.certificate_expiry.as_ref().map(|at| ("the first that Keelson knows of".to_owned(), at.0));
        let Some((which, expiry)) = of_hosts.chain(recorded).min_by_key(|(_, expiry)| *expiry) else {
            area.add(Verdict::Warning, "none is known yet".into(), "wait for the first control node");
            return area.1;
        };
        let left = expiry.duration_since(self.now);
        let remedy = format!(
            "run `keelson certificates renew {0}`, or for the authority, `keelson credentials rotate {0}`",
            self.id
        );
        if left.is_negative() {
            area.add(Verdict::Failed, format!("{which} expired at {expiry:.0}"), remedy);
        } else if left < NEAR_EXPIRY.min(self.cluster.policy.certificate_lifetime / 6) {
            area.add(Verdict::Warning, format!("{which} expires in {}", brief(left)), remedy);
        }
        area.or_ok(format!("the next expires in {}", brief(left)))
    }

    fn snapshots(&self) -> Vec<Check> {
        let (mut area, policy, snapshots) = (Area::new("snapshots"), &self.cluster.policy, &self.inventory.snapshots);
        let age = snapshots.last().map(|latest| self.now.duration_since(latest.at));
        let remedy = format!("run `keelson etcd snapshot {}`, which says why if it fails", self.id);
        match age {
            _ if policy.snapshots_kept == 0 => {
                area.add(Verdict::Warning, "none are taken".into(), "set etcdSnapshots.keep")
            }
            None => area.add(Verdict::Warning, "there is none yet".into(), remedy),
            Some(age) if age / 2 > policy.snapshot_every => {
                area.add(Verdict::Failed, format!("the latest is {} old", brief(age)), remedy)
            }
            Some(_) => {}
        }
        let missing = name_some(self.inventory.missing_snapshots.iter().map(|snapshot| &snapshot.value.name));
        if !missing.is_empty() {
            area.add(Verdict::Warning, format!("the bucket has lost {missing}"), "check its lifecycle rules");
        }
        area.or_ok(format!("{} are kept, and the latest is {} old", snapshots.len(), brief(age.unwrap_or_default())))
    }
}
