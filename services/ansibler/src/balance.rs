//! A load balancer's node: HAProxy for TCP, nginx for UDP, and the host's metrics.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::StreamExt;
use keelson_manifest::{PortRange, Protocol};
use keelson_model::{
    Digest,
    balancer::{HEALTH_PORT, HOST_METRICS_PORT, Listener, PROXY_METRICS_PORT},
    job::{API_PORT, Forwarding, Target},
    report::{Finding, NodeFinding},
    service::Port,
    work::Subject,
};
use keelson_ssh::{CONFIRM_OWNER, Host, Procedure, query};
use keelson_worker::{Blocked, Task, Unreachable};
use serde_json::json;

use crate::{
    adopt::STOP_ENVOY,
    host_config::{BOOT_SCRIPTS, File, Group, HostConfig, Phase, Unit},
    templates::render,
};

// On a reload the old processes finish their connections, and the new ones take over the sockets.
const TCP_BALANCER: Unit = Unit { check: "serves_listeners", ..Unit::reloaded("keelson-balancer") };
const UDP_BALANCER: Unit = Unit::reloaded("keelson-udp-balancer");
const NODE_EXPORTER: Unit = Unit::restarted("keelson-node-exporter");

const HAPROXY: [&str; 9] = [
    "Type=notify",
    "ExecStartPre=/bin/run-parts --exit-on-error /etc/keelson/before-kubelet.d",
    "ExecStart=/usr/sbin/haproxy -Ws -f /etc/keelson/balancer.conf",
    "ExecReload=/usr/sbin/haproxy -c -q -f /etc/keelson/balancer.conf",
    "ExecReload=/bin/kill -USR2 $MAINPID",
    "TimeoutStartSec=15min",
    "KillMode=mixed",
    "SuccessExitStatus=143",
    "LimitNOFILE=524288",
];
const NGINX: [&str; 6] = [
    "Type=forking",
    "PIDFile=/run/keelson-udp-balancer.pid",
    "ExecStart=/usr/sbin/nginx -c /etc/keelson/udp-balancer.conf",
    "ExecReload=/usr/sbin/nginx -t -q -c /etc/keelson/udp-balancer.conf",
    "ExecReload=/bin/kill -HUP $MAINPID",
    "KillMode=mixed",
];

/// Bounds what one host adds to the record.
const MOST_BUSY_PORTS: usize = 256;

pub async fn configure(task: &Task, host: &Host, target: &Target, forwarding: &Forwarding) -> Result<()> {
    let (node, Forwarding { listeners, service_ports }) = (&target.login.node, forwarding);
    let mut possible = listeners.value.clone();
    if !service_ports.is_empty() {
        // One port that cannot be bound would fail the reload for all.
        let busy = busy_ports(task, host, target, service_ports).await?;
        possible
            .retain(|own| !own.is_for_service || !busy.contains(&Port { protocol: own.protocol, number: own.port }));
        task.found_on(node, NodeFinding::BusyPorts(busy.into_iter().take(MOST_BUSY_PORTS).collect()));
    }
    host.run(task, &node.into(), &procedure(target, &possible)?).await?;
    task.found_on(node, NodeFinding::BalancerConfigured(listeners.digest.clone()));
    Ok(())
}

/// Those of `ranges` on which a program other than the load balancer listens.
async fn busy_ports(task: &Task, host: &Host, target: &Target, ranges: &[PortRange]) -> Result<BTreeSet<Port>> {
    let procedure = Procedure::unfenced([query!("list the ports in use", "busy_ports.sh")]);
    let facts = host.run(task, &(&target.login.node).into(), &procedure).await?;
    let mut busy = BTreeSet::new();
    for (protocol, fact) in [(Protocol::Tcp, "tcp"), (Protocol::Udp, "udp")] {
        let numbers = facts.words(fact)?.into_iter().filter_map(|word| word.parse().ok());
        let offered = numbers.filter(|number| ranges.iter().any(|range| range.contains(protocol, *number)));
        busy.extend(offered.map(|number| Port { protocol, number }));
    }
    Ok(busy)
}

fn procedure(target: &Target, listeners: &[Listener]) -> Result<Procedure> {
    let (digest, address) = (Digest::of(&listeners.to_vec()), target.mesh_address);
    let (tcp, mut udp): (Vec<&Listener>, Vec<&Listener>) =
        listeners.iter().partition(|listener| listener.protocol == Protocol::Tcp);
    // nginx refuses an upstream with no server.
    udp.retain(|listener| !listener.backends.is_empty());
    let unit = |description: &str, lines: &[&str]| {
        render!("balancer.service", json!({"description": description, "lines": lines}))
    };
    let haproxy = json!({
        "listeners": tcp, "digest": digest, "address": address, "api_port": API_PORT, "health_port": HEALTH_PORT, "metrics_port": PROXY_METRICS_PORT,
        "has_services": tcp.iter().any(|listener| listener.is_for_service),
    });
    let exporter =
        format!("ExecStart=/usr/bin/prometheus-node-exporter --web.listen-address={address}:{HOST_METRICS_PORT}");
    let mut config = HostConfig {
        folders: vec![BOOT_SCRIPTS],
        files: vec![
            File::new("/etc/keelson/balancer.conf", render!("balancer.cfg", haproxy)?).refreshes(TCP_BALANCER),
            TCP_BALANCER.file(unit("Keelson's TCP load balancer", &HAPROXY)?),
            NODE_EXPORTER.file(unit("Metrics of a load balancer's host", &["User=nobody", &exporter])?),
        ],
        units: vec![TCP_BALANCER, NODE_EXPORTER],
        ..HostConfig::new(Group::Balancer)
    };
    if !udp.is_empty() {
        let nginx = render!("udp-balancer.conf", json!({"listeners": udp}))?;
        config.files.push(File::new("/etc/keelson/udp-balancer.conf", nginx).refreshes(UDP_BALANCER));
        config.files.push(UDP_BALANCER.file(unit("Keelson's UDP load balancer", &NGINX)?));
        config.units.push(UDP_BALANCER);
    }
    let mut steps = vec![CONFIRM_OWNER];
    if target.is_inherited {
        // All is ready before Envoy stops, so that the ports are closed for as short a time as can be.
        steps.extend([config.apply_phase("write the load balancer's files", Phase::Files), STOP_ENVOY]);
    }
    steps.push(config.apply("configure the load balancer").with("HEALTH_PORT", HEALTH_PORT).with("DIGEST", digest));
    Ok(Procedure::on(target, steps))
}

/// Asks each load balancer node for its health. One that is reachable but refuses the login may still be serving, so
/// it keeps its last known health, and the task waits with its name.
pub async fn probe(task: &Task, targets: &[Target], at_once: usize) {
    let probes: Vec<_> = targets.iter().map(|target| probe_one(task, target)).collect();
    let outcomes: Vec<Result<()>> = futures::stream::iter(probes).buffered(at_once).collect().await;
    task.found(Finding::Probed);
    let outcome = outcomes.into_iter().collect::<Result<()>>();
    task.conclude(&Subject::Cluster, &outcome.map_err(|error| Blocked(format!("{error:#}")).into()));
}

#[tracing::instrument(name = "probe", skip_all)]
async fn probe_one(task: &Task, target: &Target) -> Result<()> {
    let node = &target.login.node;
    let procedure = Procedure::unfenced([query!("probe", "units/balancer.sh", "probe_balancer.sh")])
        .with("HEALTH_PORT", HEALTH_PORT);
    let ask = async { Host::connect(&target.login).await?.run(task, &node.into(), &procedure).await?.parse("healthy") };
    let finding = match ask.await {
        Ok(is_healthy) => NodeFinding::Ready(is_healthy),
        Err(error) if error.is::<Unreachable>() => NodeFinding::Silent,
        Err(error) => return Err(error.context(format!("the health of {node} is not known"))),
    };
    if !task.is_stopped() {
        task.found_on(node, finding);
    }
    Ok(())
}
