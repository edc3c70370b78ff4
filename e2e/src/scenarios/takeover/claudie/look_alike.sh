#!/usr/bin/env bash
# After by_hand.sh: the steps that leave a host as Claudie and KubeOne do. ADDRESS is the host's on the mesh.
# shellcheck disable=SC2154 # by_hand.sh sets token.

# Prints the host's public key.
make_key() {
    (umask 077 && wg genkey >/etc/wireguard/privatekey)
    wg pubkey </etc/wireguard/privatekey | tee /etc/wireguard/publickey
}

# PEERS has a line "ADDRESS PUBLIC_ADDRESS KEY" for each host. The file says /24 whatever the network is, and has no MTU.
start_mesh() {
    local peer public key
    {
        printf '[Interface]\nAddress = %s/24\nListenPort = 51820\nPrivateKey = %s\n' "$ADDRESS" "$(</etc/wireguard/privatekey)"
        while read -r peer public key; do
            [[ $peer == "$ADDRESS" ]] ||
                printf '\n[Peer]\nPublicKey = %s\nEndpoint = %s:51820\nAllowedIPs = %s/32\n' "$key" "$public" "$peer"
        done <<<"$PEERS"
    } >/etc/wireguard/wg0.conf
    systemd-run --quiet --wait --property KillMode=none wg-quick up wg0
    ip link set wg0 mtu 1380
    systemctl enable --quiet wg-quick@wg0
    echo "$BALANCER ${ENDPOINT%:*}" >>/etc/hosts
}

move_ssh() {
    echo 'Port 22522' >/etc/ssh/sshd_config.d/port.conf
    systemctl restart ssh
}

# HAProxy stands in for Envoy, with fixed backends and no checks, and a script for the Docker that would run it.
start_envoy() {
    mkdir -p /var/lib/envoy
    printf '%s\n' defaults '  mode tcp' '  timeout connect 2s' '  timeout client 1h' '  timeout server 1h' \
        'listen api' '  bind :6443' "  server control $CONTROL:6443" 'listen web' '  bind :80' "  server worker $WORKER:$NODE_PORT" \
        'listen health' '  bind :65534' >/var/lib/envoy/envoy.cfg
    systemd-run --quiet --unit envoy haproxy -db -f /var/lib/envoy/envoy.cfg
    printf '%s\n' '[Service]' 'ExecStart=/usr/bin/prometheus-node-exporter --web.listen-address=:65535' \
        '[Install]' WantedBy=multi-user.target >/etc/systemd/system/node_exporter.service
    systemctl enable --quiet --now node_exporter
    cat >/usr/local/bin/docker <<'FILE'
#!/bin/sh
case $1 in
    ps) echo envoy ;;
    stop) systemctl stop envoy ;;
esac
FILE
    chmod +x /usr/local/bin/docker
}

registration() {
    cat <<FILE
nodeRegistration:
  name: $NAME
  imagePullPolicy: Never
  ignorePreflightErrors: [SystemVerification, Swap]
  kubeletExtraArgs: [{name: node-ip, value: $ADDRESS}, {name: volume-plugin-dir, value: /var/lib/kubelet/volumeplugins}]
FILE
}

init() {
    import_images control
    cat >/root/kubeadm.yaml <<FILE
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $token}]
localAPIEndpoint: {advertiseAddress: $ADDRESS}
$(registration)
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: local
kubernetesVersion: $VERSION
controlPlaneEndpoint: $ENDPOINT
networking: {podSubnet: 10.244.0.0/16, serviceSubnet: 10.96.0.0/12}
apiServer:
  extraArgs:
    - {name: enable-admission-plugins, value: "NamespaceLifecycle,LimitRanger,ServiceAccount,NodeRestriction"}
    - {name: endpoint-reconciler-type, value: lease}
    - {name: kubelet-certificate-authority, value: /etc/kubernetes/pki/ca.crt}
    - {name: profiling, value: "false"}
    - {name: service-node-port-range, value: 30000-32767}
controllerManager:
  extraArgs:
    - {name: flex-volume-plugin-dir, value: /var/lib/kubelet/volumeplugins}
    - {name: terminated-pod-gc-threshold, value: "1000"}
scheduler: {extraArgs: [{name: profiling, value: "false"}]}
etcd:
  local:
    imageTag: $ETCD-0
    extraArgs: [{name: experimental-compact-hash-check-enabled, value: "true"}, {name: experimental-corrupt-check-time, value: 240m}]
    extraEnvs: [{name: ETCDCTL_CACERT, value: /etc/kubernetes/pki/etcd/ca.crt}]
dns: {imageTag: v$COREDNS}
---
$(node_settings 'serverTLSBootstrap: true')
FILE
    run_init
    rm /etc/kubernetes/super-admin.conf
}
