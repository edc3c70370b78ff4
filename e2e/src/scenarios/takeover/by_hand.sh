#!/usr/bin/env bash
# The steps, each run as root on a host, that build a kubeadm cluster as its documentation does, with no part of Keelson.
# The scenario gives: VERSION, ETCD, COREDNS, NAME, NUMBER, ADDRESS, ENDPOINT, and what each step names below.
# shellcheck disable=SC2153,SC2119,SC2120 # So those are not misspelt. look_alike.sh passes arguments.
set -euo pipefail
# The image keeps what a host would download here.
downloads=/opt/keelson/kubernetes/$VERSION
token=byhand.0123456789abcdef
certificate_key=$(printf %064d 7)

# Prints the host's public key for the pod network.
make_key() {
    (umask 077 && wg genkey >/etc/wireguard/pods.key)
    wg pubkey </etc/wireguard/pods.key
}

# PEERS has a line "NUMBER ADDRESS KEY" for each host. A tunnel is needed since Docker's bridge drops pods' addresses.
start_pod_network() {
    local number address key
    {
        printf '[Interface]\nAddress = 10.244.%s.0/32\nListenPort = 51871\nPrivateKey = %s\n' "$NUMBER" "$(</etc/wireguard/pods.key)"
        while read -r number address key; do
            ((number == NUMBER)) ||
                printf '[Peer]\nPublicKey = %s\nEndpoint = %s:51871\nAllowedIPs = 10.244.%s.0/24\n' "$key" "$address" "$number"
        done <<<"$PEERS"
    } >/etc/wireguard/pods.conf
    systemctl start wg-quick@pods
    [[ -n $(ip route show default) ]] || ip route add default dev eth0
    sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
    iptables -w -t nat -A POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE
    mkdir -p /etc/cni/net.d
    cat >/etc/cni/net.d/10-pods.conflist <<FILE
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "isDefaultGateway": true,
  "hairpinMode": true, "mtu": 1420, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$NUMBER.0/24"}]]}}]}
FILE
}

# BACKENDS has the addresses of the present and the future control nodes.
start_load_balancer() {
    local address
    {
        printf 'defaults\n  mode tcp\n  timeout connect 2s\n  timeout client 1h\n  timeout server 1h\n  retries 3\n  option redispatch 1\n'
        printf 'listen api\n  bind %s\n  option httpchk GET /readyz\n' "$ENDPOINT"
        for address in $BACKENDS; do echo "  server $address $address:6443 check check-ssl verify none inter 1s fall 2 rise 1"; done
    } >/root/front.cfg
    systemd-run --quiet --unit front haproxy -db -f /root/front.cfg
}

# The files are those of kubeadm's and the kubelet's packages.
install_packages() {
    cp "$downloads"/bin/{kubeadm,kubelet,kubectl} /usr/bin
    mkdir -p /usr/lib/systemd/system/kubelet.service.d
    printf '%s\n' '[Service]' ExecStart=/usr/bin/kubelet Restart=always StartLimitInterval=0 RestartSec=2 \
        '[Install]' WantedBy=multi-user.target >/usr/lib/systemd/system/kubelet.service
    cat >/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'FILE'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
FILE
    cat >/etc/containerd/config.toml <<FILE
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(kubeadm config images list --kubernetes-version "$VERSION" | grep /pause:)"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
privileged_without_host_devices = true
options.SystemdCgroup = true
FILE
    systemctl daemon-reload
    systemctl enable --quiet containerd kubelet
    systemctl start containerd
    import_images node
}

import_images() { find "$downloads/images/$1" -name '*.tar' -print0 | xargs -0 -n 1 ctr --namespace k8s.io images import >/dev/null; }

prepare_control_plane() {
    import_images control
    mkdir -p /etc/kubernetes/own
    cat >/etc/kubernetes/own/encryption.yaml <<FILE
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - aescbc: {keys: [{name: first, secret: $(printf %032d 1 | base64)}]}
      - identity: {}
FILE
    printf '%s\n' 'apiVersion: apiserver.config.k8s.io/v1' 'kind: AdmissionConfiguration' 'plugins: []' >/etc/kubernetes/own/admission.yaml
    printf '%s\n' 'apiVersion: audit.k8s.io/v1' 'kind: Policy' 'rules: [{level: Metadata, resources: [{resources: [secrets]}]}]' \
        >/etc/kubernetes/own/audit.yaml
}

registration() {
    cat <<FILE
nodeRegistration:
  name: $NAME
  imagePullPolicy: Never
  ignorePreflightErrors: [SystemVerification, Swap]
  kubeletExtraArgs: [{name: node-ip, value: $ADDRESS}, {name: provider-id, value: "rack://$NUMBER"}]
FILE
}

# node_settings [A FURTHER SETTING OF THE KUBELET]
node_settings() {
    cat <<FILE
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
${1:-}
resolvConf: /dev/null
failSwapOn: false
containerLogMaxFiles: 7
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
FILE
}

run_init() {
    kubeadm init --config /root/kubeadm.yaml --upload-certs >/dev/null
    # The hosts have no resolver to forward to.
    kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system patch configmap coredns \
        --patch '{"data": {"Corefile": ".:53 {\nhealth {\nlameduck 5s\n}\nready\nkubernetes cluster.local\nreload 2s\n}"}}'
}

# MORE_FLAGS has further items of the API server's extraArgs. An ENDPOINT that is this node is left to kubeadm's default.
init() {
    cat >/root/kubeadm.yaml <<FILE
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
certificateKey: "$certificate_key"
localAPIEndpoint: {advertiseAddress: $ADDRESS}
$(registration)
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $VERSION
controlPlaneEndpoint: "${ENDPOINT/$ADDRESS:6443/}"
networking: {podSubnet: 10.244.0.0/16}
apiServer:
  certSANs: [api.example.test]
  extraArgs:
    - {name: encryption-provider-config, value: /etc/kubernetes/own/encryption.yaml}
    - {name: admission-control-config-file, value: /etc/kubernetes/own/admission.yaml}
    - {name: event-ttl, value: 3h}
${MORE_FLAGS:-}
  extraVolumes: [{name: own, hostPath: /etc/kubernetes/own, mountPath: /etc/kubernetes/own, readOnly: true}]
etcd: {local: {imageTag: $ETCD-0}}
dns: {imageTag: v$COREDNS}
---
$(node_settings)
FILE
    run_init
}

# join [MORE OF THE CONFIGURATION]
join() {
    cat >/root/kubeadm.yaml <<FILE
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery: {bootstrapToken: {apiServerEndpoint: "$ENDPOINT", token: $token, unsafeSkipCAVerification: true}}
$(registration)
${1:-}
FILE
    kubeadm join --config /root/kubeadm.yaml >/dev/null
}

join_control_plane() { join "controlPlane: {certificateKey: \"$certificate_key\", localAPIEndpoint: {advertiseAddress: $ADDRESS}}"; }
