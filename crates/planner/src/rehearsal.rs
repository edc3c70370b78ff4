//! Plays the planner's tasks through as if each succeeded, to see where a spec leads.

use std::{collections::BTreeSet, net::Ipv4Addr};

use jiff::{SignedDuration, Timestamp};
use keelson_model::{
    Digest,
    addon::AddonFinding,
    blueprint::{Blueprint, Fate, Node},
    care::{Certified, Snapshot},
    dns::Announcement,
    inventory::{Inventory, Machine, Proof},
    managed::{AdminCertificate, Census, ManagedFinding, Running},
    mesh::{Link, WIDEST_PATH},
    metadata::NodeMetadata,
    placement::{Engine, EngineState, Resources},
    report::{Finding, NodeFinding, Outcome, PoolFinding},
    spec::{ClusterSpec, Role},
    work::{Step, Subject, Work},
};

use crate::{Input, Intervals, Plan, certification, dns, ingress, listeners, mesh, plan, scrape_targets, software};

/// Time stands still in a rehearsal, so nothing ever falls due.
const NEVER: Intervals =
    Intervals { recheck: SignedDuration::MAX, refresh: SignedDuration::MAX, repair: SignedDuration::MAX };
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// The first plan that has no task left. `inventory` ends up as it would be by then.
pub fn rehearse(
    spec: &ClusterSpec,
    removal_requested: bool,
    blueprint: &Blueprint,
    inventory: &mut Inventory,
    seed: u64,
) -> Plan {
    inventory.setbacks.clear();
    inventory
        .nodes
        .values_mut()
        .filter(|facts| facts.ready == Some(false))
        .for_each(|facts| (facts.ready, facts.silent_since) = (None, None));
    inventory.nodes.values_mut().flat_map(|facts| &mut facts.proof).for_each(|proof| proof.value.unreached.clear());
    inventory.nodes.values_mut().for_each(|facts| facts.unregistered_at = None);
    inventory.etcd_alarm = None;
    inventory.managed.census = None;
    inventory.dns_ready.iter_mut().for_each(|dns| dns.value = true);
    let mut blueprint = blueprint.clone();
    // A preview is of the manifest, and of nothing that was asked for by hand.
    (blueprint.restoring_since, blueprint.upgrade_asked_at) = (None, None);
    blueprint.last_snapshot_asked_at = None;
    loop {
        let next = plan(&Input {
            spec,
            removal_requested,
            blueprint: &blueprint,
            inventory,
            active: &[],
            intervals: NEVER,
            now: NOW,
            seed,
        });
        inventory.prune(&next.blueprint);
        if next.tasks.is_empty() && next.blueprint == blueprint {
            return next;
        }
        for work in &next.tasks {
            work.subjects.iter().for_each(|subject| inventory.begin(work.step, subject));
            success_of(work, &next.blueprint, inventory).into_iter().for_each(|finding| inventory.learn(finding, NOW));
            work.subjects.iter().for_each(|subject| inventory.conclude(work.step, subject.clone(), Outcome::Done, NOW));
        }
        blueprint = next.blueprint;
    }
}

/// What a worker reports when all of `work` goes well.
pub fn success_of(work: &Work, blueprint: &Blueprint, inventory: &Inventory) -> Vec<Finding> {
    if let Some(finding) = of_managed(work.step, blueprint, inventory) {
        return vec![Finding::Managed(finding)];
    } else if work.step == Step::Survey {
        return surveys(blueprint);
    }
    let mut findings = Vec::new();
    let stacks: BTreeSet<_> = work
        .subjects
        .iter()
        .filter_map(|subject| if let Subject::Stack(stack) = subject { Some(stack) } else { None })
        .collect();
    let request = blueprint.restore().map(|request| request.at);
    let certified = NodeFinding::Certified(Certified {
        digest: Digest::of(&certification(blueprint, inventory)),
        expires: Timestamp::MAX,
    });
    let oldest_applied = mesh::oldest_applied(blueprint, inventory);
    for pool in &blueprint.pools {
        let prepared = Digest::of(&software(blueprint, inventory, pool));
        let metadata = Digest::of(&NodeMetadata::of_pool(pool));
        for node in &pool.nodes {
            let facts = inventory.of(node);
            let claims = || NodeFinding::Claims(facts.claims.clone().unwrap_or_default());
            if work.step == Step::Observe && pool.role != Role::Balancer && node.join_planned {
                findings.push(Finding::Node(node.name.clone(), claims()));
            }
            let is_touched = match work.step {
                Step::Provision => pool.stack_of(node).is_some_and(|stack| stacks.contains(stack)),
                Step::Observe | Step::Probe => {
                    facts.joined && node.fate.is_whole() && (pool.role == Role::Balancer) == (work.step == Step::Probe)
                }
                _ => work.subjects.contains(&(&node.name).into()),
            };
            if !is_touched {
                continue;
            }
            let name = || node.full_name().to_owned();
            let mut found = |finding| findings.push(Finding::Node(node.name.clone(), finding));
            match work.step {
                Step::Provision if node.fate == Fate::Remove => found(NodeFinding::Released),
                Step::Provision => found(NodeFinding::Machine(facts.machine.clone().unwrap_or(Machine {
                    id: name(),
                    address: made_up_address(node).to_string(),
                    ssh_port: 22,
                    ..Machine::default()
                }))),
                Step::Prepare => {
                    found(NodeFinding::HostKey(name()));
                    found(NodeFinding::WireguardKey(facts.wireguard_key.clone().unwrap_or_else(name)));
                    let link = Link { address: None, router: String::new(), mtu: WIDEST_PATH, is_translated: false };
                    found(NodeFinding::Link(facts.link.clone().unwrap_or(link)));
                    found(NodeFinding::Prepared(prepared.clone()));
                }
                Step::Prove => found(NodeFinding::Proved(Proof {
                    is_complete: node.meshed_at <= Some(oldest_applied),
                    unreached: Vec::new(),
                })),
                Step::BeforeJoin | Step::AfterJoin | Step::BeforeRemoval => {}
                Step::Connect => found(NodeFinding::Connected(blueprint.mesh.revision)),
                Step::Init | Step::Join | Step::Refound => {
                    found(NodeFinding::Version(pool.version.clone()));
                    (pool.role == Role::Control).then(|| found(certified.clone()));
                    found(NodeFinding::Joined);
                }
                Step::Upgrade => found(NodeFinding::Version(pool.version.clone())),
                Step::Certify => found(certified.clone()),
                Step::Balance => found(NodeFinding::Balanced(Digest::of(&listeners(
                    blueprint,
                    inventory,
                    pool.balancer.as_deref().unwrap_or_default(),
                )))),
                Step::Stage => request.into_iter().for_each(|request| found(NodeFinding::Staged(request))),
                Step::Dissolve => request.into_iter().for_each(|request| found(NodeFinding::Dissolved(request))),
                Step::Announce
                | Step::Survey
                | Step::Authorise
                | Step::Publish
                | Step::Snapshot
                | Step::Deploy
                | Step::Inspect
                | Step::Withdraw
                | Step::Poll => {}
                Step::Label => found(NodeFinding::Labelled(metadata.clone())),
                Step::Observe | Step::Probe => found(NodeFinding::Ready(true)),
                Step::Drain => {
                    found(claims());
                    found(NodeFinding::Drained);
                }
                Step::LeaveEtcd => found(NodeFinding::LeftEtcd),
                Step::Reset => found(NodeFinding::Reset),
                Step::Release => found(NodeFinding::Released),
                Step::Forget => found(NodeFinding::Forgotten),
            }
        }
    }
    for name in
        work.subjects.iter().filter_map(|subject| if let Subject::Addon(name) = subject { Some(name) } else { None })
    {
        let found = match (work.step, blueprint.addons.get(name), blueprint.polls.get(name)) {
            (Step::Poll, _, Some(poll)) => vec![AddonFinding::Head(
                poll.digest(),
                inventory.of_addon(name).head_of(poll).unwrap_or(&poll.revision).to_owned(),
            )],
            (Step::Withdraw, ..) => vec![AddonFinding::Withdrawn],
            (Step::Deploy | Step::Inspect, Some(addon), _) => {
                vec![AddonFinding::Tried(addon.content.digest()), AddonFinding::Deployed(addon.content.digest())]
            }
            _ => Vec::new(),
        };
        findings.extend(found.into_iter().map(|finding| Finding::Addon(name.clone(), finding)));
    }
    for pool in blueprint.pools.iter().filter(|pool| !pool.stacks().is_disjoint(&stacks)) {
        findings.push(Finding::Pool(pool.id.clone(), PoolFinding::Opened(Digest::of(&ingress(blueprint, pool)))));
    }
    findings.extend(work.subjects.iter().filter_map(|subject| announcement(subject, blueprint, inventory)));
    findings.extend(stacks.into_iter().cloned().map(Finding::Provisioned));
    findings.extend(match work.step {
        Step::Init => Some(Finding::Initialised),
        Step::Observe => Some(Finding::DnsReady(true)),
        Step::Probe => Some(Finding::Probed),
        Step::Publish => Some(Finding::Published(Digest::of(&scrape_targets(blueprint)))),
        Step::Refound => request.map(Finding::Restored),
        Step::Snapshot => Some(Finding::Snapshot(Snapshot {
            name: inventory.snapshots.len().to_string(),
            version: blueprint.version.clone(),
            bytes: 0,
            request: blueprint.requests.snapshot,
        })),
        _ => None,
    });
    findings
}

fn of_managed(step: Step, blueprint: &Blueprint, inventory: &Inventory) -> Option<ManagedFinding> {
    let managed = blueprint.managed.as_ref()?;
    Some(match step {
        Step::Provision if blueprint.destroying => ManagedFinding::Destroyed,
        Step::Provision => ManagedFinding::Running(Running {
            applied: managed.clone(),
            endpoint: String::new(),
            ca_certificate: String::new(),
            version: managed.cluster.version.clone(),
        }),
        Step::Authorise => ManagedFinding::Admin(AdminCertificate {
            occasion: inventory.managed.occasion(blueprint.requests.renewal),
            certificate: String::new(),
            expires: Timestamp::MAX,
        }),
        Step::Observe => ManagedFinding::Census(Census::default()),
        _ => return None,
    })
}

/// Each engine is up and empty, has every runtime, and is limited only by the manifest.
fn surveys(blueprint: &Blueprint) -> Vec<Finding> {
    let state = EngineState::Up {
        runtimes: blueprint.pools.iter().filter_map(|pool| pool.template()?.runtime.clone()).collect(),
        total: Resources { cpus: i64::MAX, memory_gb: i64::MAX },
        taken: Resources::default(),
    };
    let survey = |engines: &[Engine]| engines.iter().map(|engine| (engine.name.clone(), state.clone())).collect();
    blueprint.engines.iter().map(|(provider, engines)| Finding::Surveyed(provider.clone(), survey(engines))).collect()
}

/// In 198.18.0.0/15, which is set aside for tests.
fn made_up_address(node: &Node) -> Ipv4Addr {
    let [.., third, fourth] = node.address.octets();
    Ipv4Addr::new(198, 18, third, fourth)
}

fn announcement(subject: &Subject, blueprint: &Blueprint, inventory: &Inventory) -> Option<Finding> {
    let Subject::Records(id) = subject else { return None };
    let (records, listing) = (blueprint.records.get(id)?, dns::listing(blueprint, inventory, id)?);
    let hostname = inventory.announced_name(id).cloned().or_else(|| records.expected_hostname());
    let announcement = Announcement {
        digest: dns::digest(records, &listing),
        hostname: (!listing.is_empty()).then(|| hostname.unwrap_or_else(|| records.label.clone())),
        nodes: listing.into_keys().cloned().collect(),
    };
    Some(Finding::Announced(id.clone(), announcement))
}
