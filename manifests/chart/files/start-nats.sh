#!/bin/bash
# Starts one NATS server of NATS_CLUSTER_SIZE, and has it reload its certificate after each renewal.
set -euo pipefail

config=/etc/nats/server.conf
if ((NATS_CLUSTER_SIZE > 1)); then
    config=/etc/nats/cluster.conf
    # The certificate covers only the pods' full names.
    domain=$(hostname --domain)
    routes=
    for ((peer = 0; peer < NATS_CLUSTER_SIZE; peer++)); do
        routes+="\"nats://$NATS_USER:$NATS_PASSWORD@nats-$peer.$domain:6222\","
    done
    export NATS_ROUTES="[${routes%,}]" NATS_ADVERTISE="\"$HOSTNAME.$domain:6222\""
fi

certificates() {
    cat /etc/keelson/tls/{tls,ca}.crt
}

loaded=$(certificates)
while sleep 10; do
    if current=$(certificates) && [[ $current != "$loaded" ]]; then
        loaded=$current
        kill -HUP $$
    fi
done &

exec nats-server --config "$config"
