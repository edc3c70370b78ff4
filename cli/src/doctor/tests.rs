use jiff::{SignedDuration, Timestamp};
use keelson_crds::status::ClusterStatus;
use keelson_planner::preview::Existing;

use super::{
    checks::{Verdict, all},
    hosts::{Etcd, Examination, Hosts},
};

use crate::status::View;

type Harm = fn(&mut Patient);

struct Patient {
    manifest: View,
    cluster: Existing,
    hosts: Result<Hosts, String>,
    now: Timestamp,
}

impl Patient {
    fn well() -> Self {
        let file = keelson_manifest::file::read("", include_bytes!("../../../examples/local.yaml"));
        let mut cluster = Existing::reached_by(file.manifests[0].checked.spec.as_ref().unwrap(), &[]).remove(0);
        let now = Timestamp::UNIX_EPOCH;
        let snapshot = serde_json::json!({"at": now, "value": {"name": "one", "version": "v1.34.3", "bytes": 1}});
        cluster.inventory.snapshots = vec![serde_json::from_value(snapshot).unwrap()];
        let well = Examination { silent_peers: Some(Vec::new()), ..Default::default() };
        let hosts = cluster.blueprint.nodes().map(|(_, node)| (node.name.clone(), Ok(well.clone()))).collect();
        let manifest =
            View { namespace: String::new(), name: String::new(), current: true, status: Default::default() };
        let mut patient = Self { manifest, cluster, hosts: Ok(hosts), now };
        patient.control().etcd = Some(Etcd { has_quorum: true, members: 1, ..Default::default() });
        patient.control().api_certificate_expiry = Some(now + SignedDuration::from_hours(8000));
        patient
    }

    fn control(&mut self) -> &mut Examination {
        self.hosts.as_mut().unwrap().values_mut().last().unwrap().as_mut().unwrap()
    }

    fn etcd(&mut self) -> &mut Etcd {
        self.control().etcd.as_mut().unwrap()
    }

    fn complaints(&self) -> Vec<String> {
        let checks = all(
            &self.manifest,
            &ClusterStatus::default(),
            &self.cluster.blueprint,
            &self.cluster.inventory,
            &self.hosts,
            self.now,
        );
        let complaints = checks.into_iter().filter(|check| check.verdict != Verdict::Ok);
        complaints.map(|check| format!("{:?} {} {}", check.verdict, check.area, check.finding)).collect()
    }
}

#[test]
fn each_fault_gets_one_line_in_its_own_area() {
    assert_eq!(Patient::well().complaints(), [""; 0]);
    let cases: [(&str, &str, Harm); 12] = [
        ("Warning status", "has not seen", |one| one.manifest.current = false),
        ("Failed hosts", "kubelet does not run", |one| one.control().stopped_units.push("kubelet".into())),
        ("Warning hosts", "/var is 91% full", |one| one.control().disk = (91, "/var".into())),
        ("Warning hosts", "-60 s off", |one| one.control().clock_skew = -60),
        ("Failed mesh", "-01 does not answer control", |one| {
            one.control().silent_peers = Some(vec![[10, 77, 0, 2].into()])
        }),
        ("Failed etcd", "no quorum", |one| one.etcd().has_quorum = false),
        ("Failed etcd", "NOSPACE", |one| one.etcd().errors.push("alarm:NOSPACE".into())),
        ("Warning etcd", "knows 2 members", |one| one.etcd().members = 2),
        ("Warning etcd", "1800 of 2048 MiB", |one| one.etcd().bytes = 1800 << 20),
        ("Failed certificates", "expired at 1969", |one| {
            one.control().api_certificate_expiry = Timestamp::from_second(-1).ok()
        }),
        ("Warning certificates", "expires in 2d", |one| {
            one.control().api_certificate_expiry = Timestamp::from_second(200_000).ok()
        }),
        ("Failed snapshots", "30d old", |one| one.now += SignedDuration::from_hours(720)),
    ];
    for (start, words, harm) in cases {
        let mut patient = Patient::well();
        harm(&mut patient);
        let complaints = patient.complaints();
        assert!(
            matches!(&complaints[..], [one] if one.starts_with(start) && one.contains(words)),
            "{words}: {complaints:?}"
        );
    }
}

#[test]
fn what_nobody_has_looked_at_is_not_called_well() {
    let complaints = Patient { hosts: Err("forbidden".into()), ..Patient::well() }.complaints();
    let areas = Vec::from_iter(complaints.iter().filter_map(|line| line.strip_prefix("Warning ")?.split(' ').next()));
    assert_eq!(areas, ["hosts", "mesh", "etcd", "certificates"]);
}
