#!/usr/bin/env bash
# The baseline of `./dev bench create`: tofu, SSH, WireGuard and kubeadm, with nothing that a throwaway cluster can do
# without. Phases follow each other, and the nodes of each run in parallel over one connection apiece.
# shellcheck disable=SC2087 # The scripts are filled in on this side.
set -euo pipefail
version=v$1 etcd=$2 coredns=$3
release=/opt/keelson/kubernetes/$version
token=plain0.$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')
kubectl="kubectl --kubeconfig /etc/kubernetes/admin.conf"
ciphers=$(printf 'TLS_ECDHE_%s,' {ECDSA,RSA}_WITH_{AES_128_GCM_SHA256,AES_256_GCM_SHA384,CHACHA20_POLY1305_SHA256})

# flags NAME=VALUE...: as kubeadm's extraArgs.
flags() {
    local flag
    for flag; do printf '{name: %s, value: "%s"}, ' "${flag%%=*}" "${flag#*=}"; done
}

# Tuned, the cluster has Keelson's tunings and its hardening.
is_tuned=${TF_VAR_tuned:?}
api_flags='' api_volumes='' controller_flags='' scheduler_flags=''
if $is_tuned; then
    api_flags=$(flags audit-log-{maxage=30,maxbackup=10,maxsize=100,path=/var/log/audit/audit.log} profiling=false \
        audit-policy-file=/etc/hardening/audit-policy.yaml encryption-provider-config=/etc/hardening/encryption.yaml \
        kubelet-certificate-authority=/etc/kubernetes/pki/ca.crt "tls-cipher-suites=${ciphers%,}")
    api_volumes='{name: hardening, hostPath: /etc/hardening, mountPath: /etc/hardening, readOnly: true},'
    api_volumes+='{name: audit, hostPath: /var/log/audit, mountPath: /var/log/audit, pathType: DirectoryOrCreate}'
    controller_flags=$(flags leader-elect-retry-period=1s kube-api-{qps=100,burst=200} profiling=false terminated-pod-gc-threshold=12500)
    scheduler_flags=$(flags profiling=false)
fi

on() {
    ssh -F /dev/null -i key -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR \
        -o ControlMaster=auto -o ControlPersist=60 -o "ControlPath=$sockets/%h" "root@${addresses[$1 - 1]}" "${@:2}"
}

# each FUNCTION NODE...
each() {
    local node job jobs=()
    for node in "${@:2}"; do
        "$1" "$node" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
    echo "   $1 until $SECONDS s"
}

make_key() {
    until on "$1" true 2>/dev/null; do sleep 0.1; done
    on "$1" 'umask 077; wg genkey | tee /etc/wireguard/key | wg pubkey' >"public-$1"
}

connect() {
    local peer
    {
        printf '[Interface]\nAddress = 10.77.0.%s/24\nListenPort = 51820\nMTU = 1420\n' "$1"
        echo "PostUp = wg set %i private-key /etc/wireguard/key; ip route add 10.96.0.0/12 dev %i src 10.77.0.$1"
        for peer in 1 2 3; do
            ((peer == $1)) || printf '[Peer]\nPublicKey = %s\nEndpoint = %s:51820\nAllowedIPs = 10.77.0.%s, 10.244.%s.0/24\n' \
                "$(<"public-$peer")" "${addresses[peer - 1]}" "$peer" "$peer"
        done
    } | on "$1" 'umask 077; cat >/etc/wireguard/wg0.conf; systemctl start wg-quick@wg0'
}

prepare() {
    local folders=$release/images/node
    (($1 > 1)) || folders+=" $release/images/control"
    on "$1" bash -e >/dev/null <<SCRIPT
ln -s $release/bin/* /usr/local/bin/
ip rule add iif cni0 to 10.96.0.0/12 unreachable
sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
mkdir -p /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "mesh", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
    "hairpinMode": true, "mtu": 1420, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$1.0/24"}]]}}]}' \
    >/etc/cni/net.d/mesh.conflist
cat >/etc/containerd/config.toml <<FILE
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "\$(kubeadm config images list --kubernetes-version $version | grep /pause:)"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
privileged_without_host_devices = true
options.SystemdCgroup = true
FILE
cat >/etc/systemd/system/kubelet.service <<'FILE'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=$release/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml --node-ip=10.77.0.$1 \$KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=1
FILE
systemctl start containerd
find $folders -name '*.tar' | xargs -n 1 -P 0 ctr --namespace k8s.io images import
SCRIPT
}

registration='nodeRegistration: {imagePullPolicy: Never, ignorePreflightErrors: [SystemVerification, Swap]}'

initialise() {
    on "$1" bash -e >/dev/null <<SCRIPT
mkdir -m 700 /root/patches /etc/hardening
cat >/etc/hardening/audit-policy.yaml <<'FILE'
$(<audit-policy.yaml)
FILE
cat >/etc/hardening/encryption.yaml <<FILE
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{secretbox: {keys: [{name: key, secret: "$(head -c 32 /dev/urandom | base64)"}]}}]}]
FILE
echo 'spec: {template: {spec: {containers: [{name: coredns, readinessProbe: {periodSeconds: 1}}]}}}' >/root/patches/corednsdeployment.yaml
cat >/root/kubeadm.yaml <<FILE
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
patches: {directory: /root/patches}
localAPIEndpoint: {advertiseAddress: 10.77.0.1}
$registration
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $version
encryptionAlgorithm: ECDSA-P256
apiServer: {certSANs: [${addresses[0]}], extraArgs: [$api_flags], extraVolumes: [$api_volumes]}
scheduler: {extraArgs: [$scheduler_flags]}
controllerManager: {extraArgs: [$controller_flags]}
etcd: {local: {imageTag: $etcd-0}}
dns: {imageTag: v$coredns}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
serverTLSBootstrap: $is_tuned
resolvConf: /dev/null
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clusterCIDR: 10.244.0.0/16
conntrack: {maxPerCore: 0}
FILE
kubeadm init --config /root/kubeadm.yaml
$kubectl -n kube-system patch configmap coredns --patch '{"data": {"Corefile": ".:53 {\nhealth\nready\nkubernetes cluster.local\n}"}}'
SCRIPT
    on "$1" cat /etc/kubernetes/admin.conf | sed "s|//10.77.0.1:|//${addresses[0]}:|" >kubeconfig
}

join() {
    on "$1" bash -e >/dev/null <<SCRIPT
cat >/root/discovery.conf <<FILE
apiVersion: v1
kind: Config
clusters: [{name: "", cluster: {server: "https://10.77.0.1:6443", $(grep certificate-authority-data kubeconfig)}}]
FILE
cat >/root/kubeadm.yaml <<FILE
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery: {file: {kubeConfigPath: /root/discovery.conf}, tlsBootstrapToken: $token}
$registration
FILE
kubeadm join --config /root/kubeadm.yaml
SCRIPT
}

# The API server trusts a kubelet only once its request for a certificate is approved.
certify_kubelets() {
    local requests="$kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving --no-headers"
    # By the requestors' names, since a kubelet that was restarted has made two requests.
    on "$1" "until list=\$($requests); [[ \$list == *node-1* && \$list == *node-2* && \$list == *node-3* ]]; do sleep 0.15; done
        $kubectl certificate approve \$(cut -d ' ' -f 1 <<<\"\$list\")" >/dev/null
}

become_ready() {
    ! $is_tuned || certify_kubelets "$1"
    on "$1" "until $kubectl get nodes node-2 node-3 2>/dev/null; do sleep 0.15; done
        $kubectl wait --for=condition=Ready nodes --all --timeout=2m &&
        $kubectl -n kube-system wait --for=jsonpath={.status.readyReplicas} deployment/coredns --timeout=2m" >/dev/null
}

sockets=$(mktemp -d)
trap 'rm -rf "$sockets"' EXIT
export TF_CLI_CONFIG_FILE=/dev/null CHECKPOINT_DISABLE=1
read -ra addresses < <("$TOFU" apply -auto-approve -no-color | sed -n 's/^addresses = "\(.*\)"/\1/p')
echo "   tofu until $SECONDS s"
each make_key 1 2 3
each connect 1 2 3
each prepare 1 2 3
each initialise 1
each join 2 3
each become_ready 1
