//! The flags and mounts that kubeadm 1.33 and 1.34 give the control plane by themselves.

use std::net::Ipv4Addr;

use keelson_manifest::{Component, Ranges};

/// A flag with no `=` may have any value. `PKI`, `ADDRESS`, `PODS` and `SERVICES` stand for the node's own.
fn defaults(component: Component) -> &'static str {
    match component {
        Component::Etcd => {
            "name initial-cluster initial-cluster-state data-dir=/var/lib/etcd snapshot-count=10000 \
             advertise-client-urls=https://ADDRESS:2379 initial-advertise-peer-urls=https://ADDRESS:2380 \
             listen-client-urls=https://127.0.0.1:2379,https://ADDRESS:2379 listen-peer-urls=https://ADDRESS:2380 \
             listen-metrics-urls=http://127.0.0.1:2381 client-cert-auth=true peer-client-cert-auth=true \
             cert-file=PKI/etcd/server.crt key-file=PKI/etcd/server.key trusted-ca-file=PKI/etcd/ca.crt \
             peer-cert-file=PKI/etcd/peer.crt peer-key-file=PKI/etcd/peer.key peer-trusted-ca-file=PKI/etcd/ca.crt \
             experimental-initial-corrupt-check=true experimental-watch-progress-notify-interval=5s \
             feature-gates=InitialCorruptCheck=true watch-progress-notify-interval=5s"
        }
        Component::ApiServer => {
            "advertise-address=ADDRESS secure-port=6443 allow-privileged=true authorization-mode=Node,RBAC \
             enable-admission-plugins=NodeRestriction enable-bootstrap-token-auth=true service-cluster-ip-range=SERVICES \
             client-ca-file=PKI/ca.crt tls-cert-file=PKI/apiserver.crt tls-private-key-file=PKI/apiserver.key \
             etcd-servers=https://127.0.0.1:2379 etcd-cafile=PKI/etcd/ca.crt etcd-certfile=PKI/apiserver-etcd-client.crt \
             etcd-keyfile=PKI/apiserver-etcd-client.key kubelet-client-certificate=PKI/apiserver-kubelet-client.crt \
             kubelet-client-key=PKI/apiserver-kubelet-client.key \
             kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname \
             proxy-client-cert-file=PKI/front-proxy-client.crt proxy-client-key-file=PKI/front-proxy-client.key \
             requestheader-allowed-names=front-proxy-client requestheader-client-ca-file=PKI/front-proxy-ca.crt \
             requestheader-extra-headers-prefix=X-Remote-Extra- requestheader-group-headers=X-Remote-Group \
             requestheader-username-headers=X-Remote-User \
             service-account-issuer=https://kubernetes.default.svc.cluster.local service-account-key-file=PKI/sa.pub \
             service-account-signing-key-file=PKI/sa.key"
        }
        Component::ControllerManager => {
            "cluster-name allocate-node-cidrs=true cluster-cidr=PODS service-cluster-ip-range=SERVICES \
             bind-address=127.0.0.1 leader-elect=true controllers=*,bootstrapsigner,tokencleaner \
             use-service-account-credentials=true kubeconfig=/etc/kubernetes/controller-manager.conf \
             authentication-kubeconfig=/etc/kubernetes/controller-manager.conf \
             authorization-kubeconfig=/etc/kubernetes/controller-manager.conf client-ca-file=PKI/ca.crt \
             root-ca-file=PKI/ca.crt cluster-signing-cert-file=PKI/ca.crt cluster-signing-key-file=PKI/ca.key \
             requestheader-client-ca-file=PKI/front-proxy-ca.crt service-account-private-key-file=PKI/sa.key"
        }
        Component::Scheduler => {
            "bind-address=127.0.0.1 leader-elect=true kubeconfig=/etc/kubernetes/scheduler.conf \
             authentication-kubeconfig=/etc/kubernetes/scheduler.conf \
             authorization-kubeconfig=/etc/kubernetes/scheduler.conf"
        }
    }
}

/// Each with its value on this node, or `None` where any value is kubeadm's.
pub fn of(component: Component, address: Ipv4Addr, ranges: Ranges) -> Vec<(&'static str, Option<String>)> {
    let fill = |value: &str| {
        let value = value.replace("PKI", "/etc/kubernetes/pki").replace("ADDRESS", &address.to_string());
        value.replace("PODS", &ranges.pods.to_string()).replace("SERVICES", &ranges.services.to_string())
    };
    let flag =
        |flag: &'static str| flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(fill(value))));
    defaults(component).split(' ').map(flag).collect()
}

pub fn is_own_mount(path: &str) -> bool {
    const MOUNTS: [&str; 12] = [
        "/etc/ca-certificates",
        "/etc/kubernetes/controller-manager.conf",
        "/etc/kubernetes/pki",
        "/etc/kubernetes/pki/etcd",
        "/etc/kubernetes/scheduler.conf",
        "/etc/pki/ca-trust",
        "/etc/pki/tls/certs",
        "/etc/ssl/certs",
        "/usr/libexec/kubernetes/kubelet-plugins/volume/exec",
        "/usr/local/share/ca-certificates",
        "/usr/share/ca-certificates",
        "/var/lib/etcd",
    ];
    MOUNTS.contains(&path)
}
