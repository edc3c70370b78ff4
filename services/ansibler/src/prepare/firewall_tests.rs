//! What a neighbour can reach of a real host that has no firewall of its own, and what Cilium leaves there.

use keelson_manifest::{Cni, Storage};

use super::rig::Rig;

/// The host's own servers, and a NodePort, a hostPort and a Service as kube-proxy and the CNI make them.
const SERVE: &str = "
    for port in 80 111 4244 9964 10250 30022; do systemd-run systemd-socket-activate --accept --listen $port true; done
    for match in '--dport 30080' '--dport 8081' '-d 10.96.0.7 --dport 80'; do
        iptables -t nat -A PREROUTING -p tcp $match -j DNAT --to-destination 10.244.1.2:8080
    done";
/// As much of Longhorn's packages as a preparation looks for.
const LONGHORNS_PACKAGES: &str = r"
    for program in modprobe iscsiadm mount.nfs4; do ln -s /bin/true /usr/local/sbin/$program; done
    printf '[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=default.target' >/run/systemd/system/iscsid.service";
const NEIGHBOURS: &str = "198.19.0";
const PODS: &str = "10.244.1";

/// Another network stack, behind a link of the host's, through which it routes everything. It listens on port 8080.
struct Behind {
    pid: String,
}

impl Behind {
    async fn link(rig: &Rig, link: &str, subnet: &str) -> Self {
        let script = format!(
            "systemd-run --unit {link} unshare --net systemd-socket-activate --accept --listen 8080 true
            pid=$(systemctl show --property MainPID --value {link})
            timeout 60 sh -c \"until nsenter -n -t $pid ss -Hltn | grep -q 8080; do sleep 0.1; done\"
            ip link add {link} type veth peer inner netns $pid
            ip address add {subnet}.1/24 dev {link}; ip link set {link} up
            nsenter -n -t $pid sh -c 'ip address add {subnet}.2/24 dev inner; ip link set inner up; ip route add default via {subnet}.1'
            echo $pid"
        );
        Self { pid: rig.exec(&script).await }
    }

    /// Those of the targets that answer. `host` stands for the address at which neighbours know the host.
    async fn reaches(&self, rig: &Rig, targets: &str) -> String {
        let dial =
            format!("nsenter -n -t {} timeout 3 bash -c \"</dev/tcp/${{target/host/{NEIGHBOURS}.1}}\"", self.pid);
        rig.exec(&format!("for target in {targets}; do ! {dial} 2>/dev/null || echo $target & done | sort | xargs"))
            .await
    }
}

#[tokio::test]
async fn a_neighbour_reaches_the_hosts_own_servers_and_none_of_the_clusters_ports() {
    let mut rig = Rig::start().await;
    rig.exec(&format!("{SERVE}{LONGHORNS_PACKAGES}")).await;
    // A pod network of the user's own has links that Keelson does not know.
    let (neighbour, pod) = (Behind::link(&rig, "lan0", NEIGHBOURS).await, Behind::link(&rig, "own0", PODS).await);
    let all = "10.244.1.2/8080 10.96.0.7/80 198.18.0.1/80 host/10250 host/111 host/30022 host/30080 host/4244 host/80 host/8081 host/9964";

    assert_eq!(neighbour.reaches(&rig, all).await, "host/111 host/30022 host/4244 host/80 host/8081 host/9964");

    (rig.node_config.cni, rig.node_config.storage) = (Cni::Cilium, Some(Storage::Longhorn));
    rig.prepare(true).await;
    assert_eq!(neighbour.reaches(&rig, all).await, "host/30022 host/80 host/8081");
    let inner = "198.18.0.1/10250 host/4244";
    assert_eq!(pod.reaches(&rig, inner).await, inner);

    // A packet that Cilium has translated looks like one that was sent to the pod.
    rig.node_config.exposes_node_ports = true;
    rig.assert_prepares(false, &[], &[]).await;
    assert_eq!(neighbour.reaches(&rig, all).await, "10.244.1.2/8080 host/30022 host/30080 host/80 host/8081");

    rig.exec("iptables -t mangle -F").await;
    assert_eq!(neighbour.reaches(&rig, all).await, all, "without the rules, every probe must get through");
    rig.assert_prepares(false, &[], &[]).await;
    assert_eq!(neighbour.reaches(&rig, "host/10250").await, "");
}

#[tokio::test]
async fn ciliums_pods_reach_their_node_through_a_firewall_that_denies_by_default() {
    let mut rig = Rig::start().await;
    rig.exec(&format!("{SERVE}; iptables -A INPUT -p tcp --dport 4244 -j DROP")).await;
    let pod = Behind::link(&rig, "lxc1234", PODS).await;
    assert_eq!(pod.reaches(&rig, "198.18.0.1/4244").await, "");
    rig.node_config.cni = Cni::Cilium;
    rig.prepare(true).await;
    assert_eq!(pod.reaches(&rig, "198.18.0.1/4244").await, "198.18.0.1/4244");
}

#[tokio::test]
async fn a_host_that_has_left_a_cilium_cluster_joins_again() {
    let mut rig = Rig::start().await;
    rig.node_config.cni = Cni::Cilium;
    rig.prepare(true).await;
    let as_cilium_leaves_it = r#"
        ip link add cilium_host type veth peer cilium_net; ip link set cilium_host up; ip link set cilium_net up
        ip route add 10.244.1.9 dev cilium_host scope link
        ip link add cilium_vxlan type vxlan external dstport 8472; ip link set cilium_vxlan up
        iptables -N CILIUM_INPUT; iptables -I INPUT -m comment --comment "cilium-feeder: CILIUM_INPUT" -j CILIUM_INPUT"#;
    rig.exec(as_cilium_leaves_it).await;
    rig.assert_leaves_clean().await;
    assert_eq!(rig.exec("iptables-save | grep -c CILIUM || true").await, "0");
    rig.target.joined = false;
    rig.prepare(true).await;
}
