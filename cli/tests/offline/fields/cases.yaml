# An edit of each field of `sample.yaml`. A group's paths are below `under`, unless they start with `spec.`.
#
#   given     set in both files
#   fields    each with its new value, which the plan must show, or with:
#     to        the new value
#     given     as above
#     with      what else the new file needs to be valid
#     outcome   `refused` as an update, `invalid` in any file, or `{none: why it has no effect}`
- kind: InputManifest
  under: spec.providers[0]
  fields:
    name:
      to: renamed
      with: {"spec.nodePools.dynamic[0].providerSpec.name": renamed, "spec.nodePools.dynamic[1].providerSpec.name": renamed, "spec.nodePools.dynamic[2].providerSpec.name": renamed}
      outcome: refused
    providerType: hetzner
    secretRef.name: fresh
    secretRef.namespace: fresh
    <<: &templates
      templatesRef.name: playbooks
      templatesRef.namespace: {given: {templatesRef: {name: playbooks, namespace: team}}, to: elsewhere}
      templates.repository: {given: &inline {templates: {repository: "https://git.test/a", path: a}}, to: "https://git.test/b"}
      templates.path: {given: *inline, to: b}
      templates.tag: {given: *inline, to: v1.0.0}
# A provider that only makes DNS records.
- kind: InputManifest
  under: spec.providers[3]
  fields:
    <<: *templates
    providerType: hetzner
    secretRef.name: fresh
- kind: InputManifest
  under: spec.providers[1].engines[0]
  fields: {name: two, secretRef.name: fresh, secretRef.namespace: fresh, cpuCount: 8, memory: 8}

- kind: InputManifest
  under: spec.nodePools.dynamic[1]
  fields:
    count: 2
    <<: &of_any_pool
      labels: {to: {team: web}}
      annotations: {to: {team: web}}
      taints[0].key: other
      taints[0].value: other
      taints[0].effect: NoSchedule
      taints[0].timeAdded: {to: "2026-01-31T12:00:00Z", outcome: {none: Kubernetes sets the time itself}}
      cell: {to: west, outcome: {none: it only silences warnings}}
      preBootstrapCommands: [sync]
      hooks.templatesRef.name: other
      hooks.templatesRef.namespace: other
      hooks.beforeJoin: [b.yaml]
      hooks.afterJoin: [b.yaml]
      hooks.beforeRemoval: [b.yaml]
      upgrade.maxUnavailable: 2
- kind: InputManifest
  under: spec.nodePools.dynamic[1]
  fields: &of_dynamic_pool
    name: {to: renamed, with: {"spec.kubernetes.clusters[0].pools.compute[0]": renamed}, given: {"spec.loadBalancers.roles[0].targetPools": [rack]}}
    providerSpec.name: google
    providerSpec.region: eu-west-2
    providerSpec.zone: eu-west-1b
    providerSpec.externalNetworkName: {given: {providerSpec: {name: stack, region: one, externalNetworkName: a}}, to: b}
    providerSpec.runtime: {given: &on_docker {providerSpec.name: local}, to: runc}
    serverType: t3.xlarge
    image: ami-2
    storageDiskSize: 80
    spot: true
    osDiskSize: 80
    tags: {to: {team: web}}
    instanceIdentity: nodes
    providerSpec.network: {given: &existing {providerSpec.network: vpc-1, providerSpec.subnet: subnet-1}, to: vpc-2}
    providerSpec.subnet: {given: *existing, to: subnet-2}
    maxHourlyPrice:
      to: 0.75
      given: &rented
        providerSpec: {name: market, region: europe}
        storageDiskSize: 150
        machineSpec: {cpuCount: 8, memory: 32000, nvidiaGpuCount: 1, nvidiaGpuType: a, vram: 24000}
    machineSpec.vram: {given: *rented, to: 48000}
    nodeProfile: container
    machineSpec.cpuCount: {given: &sized {<<: *on_docker, machineSpec: {cpuCount: 1, memory: 1}}, to: 2}
    machineSpec.memory: {given: *sized, to: 2}
    machineSpec.nvidiaGpuCount: {given: &gpus {providerSpec.name: google, machineSpec: {nvidiaGpu: 1, nvidiaGpuType: a}}, to: 2}
    machineSpec.nvidiaGpu: {given: *gpus, to: 2}
    machineSpec.nvidiaGpuType: {given: *gpus, to: b}
    upgrade.strategy: Surge
    upgrade.maxSurge: {given: {upgrade.strategy: Surge}, to: 2}
    upgrade.soak: {given: {upgrade.strategy: BlueGreen}, to: 2h}
# The same in a pool that has no node to show them on.
- kind: InputManifest
  under: spec.nodePools.dynamic[1]
  given: {count: null, autoscaler: {min: 0, max: 3}}
  fields:
    <<: [*of_any_pool, *of_dynamic_pool]
    autoscaler.min: 1
    autoscaler.max: 4
    machineSpec.memory: {given: {machineSpec: {cpuCount: 1, memory: 1}}, to: 2}

- kind: InputManifest
  under: spec.nodePools.static[0]
  fields:
    <<: *of_any_pool
    name: {to: shelf, with: {"spec.kubernetes.clusters[0].pools.compute[2]": shelf, "spec.loadBalancers.roles[1].targetPools": [shelf]}, outcome: refused}
    nodes[0].endpoint: 192.0.2.2
    nodes[0].secretRef.name: fresh
    nodes[0].secretRef.namespace: fresh
    nodes[0].username: admin
    nodes[0].hostKey: &host_key ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
    nodes[0].name: {to: mine, outcome: refused}
    nodes[0].address: {to: 192.0.2.1, outcome: invalid}
    nodes[0].providerId: {to: "rack://1", outcome: refused}
    sshPort: 2222
    nodeProfile: {to: container, outcome: refused}
    upgrade.strategy: {to: Surge, outcome: invalid}
    upgrade.maxSurge: {to: 2, outcome: invalid}
    upgrade.soak: {to: 2h, outcome: invalid}
    jumpHost.endpoint: 192.0.2.8
    jumpHost.secretRef.name: fresh
    jumpHost.secretRef.namespace: fresh
    jumpHost.sshPort: 2222
    jumpHost.username: admin
    jumpHost.hostKey: *host_key
    behindNat: false
    site: west

- kind: InputManifest
  under: spec.kubernetes.clusters[0]
  fields:
    name: {to: store, with: {"spec.loadBalancers.clusters[0].targetedK8s": store}, outcome: refused}
    version: 1.35.0
    network: {to: 192.168.3.0/24, outcome: refused}
    pools.control: [control, edge]
    pools.compute: [compute, rack]
    installationProxy.mode: "off"
    installationProxy.endpoint: http://other.test:3128
    installationProxy.noProxy: example.com
    cni: {to: mesh, outcome: refused}
    wireguard: {to: false, outcome: invalid}
    apiEndpoint: api.example.com:443
    apiNames: [api.example.com]
    adopt.secretRef.name: {to: keys, with: {adopt.secretRef.namespace: team}, outcome: invalid}
    adopt.secretRef.namespace: {to: team, with: {adopt.secretRef.name: keys}, outcome: invalid}
    adopt.addresses: {to: {rack-01: 192.168.2.1}, outcome: invalid}
    adopt.pools[0].id: &without_keys {to: a, outcome: invalid}
    adopt.pools[0].control: *without_keys
    adopt.pools[0].loadBalancer: *without_keys
    adopt.pools[0].state: *without_keys
    adopt.pools[0].machines[0].name: *without_keys
    adopt.pools[0].machines[0].address: *without_keys
    adopt.pools[0].machines[0].endpoint: *without_keys
    adopt.pools[0].machines[0].sshPort: *without_keys
    adopt.pools[0].machines[0].wireguardPort: *without_keys
    adopt.pools[0].machines[0].hostKey: *without_keys
    storage: local
    addons.cilium.enabled: false
    addons.cilium.version: 1.2.3
    addons.cilium.values: {to: {a: 1}}
    addons.longhorn.enabled: false
    addons.longhorn.version: 1.2.3
    addons.longhorn.values: {to: {a: 1}}
    addons.metricsServer.enabled: false
    addons.metricsServer.version: 1.2.3
    addons.metricsServer.values: {to: {a: 1}}
    labels: {to: {tier: shop, team: web}}
    blueprint.bundle: other
    blueprint.version: v2
    podCidr: {to: 10.200.0.0/16, outcome: refused}
    serviceCidr: {to: 10.96.0.0/16, outcome: refused}
    maxPodsPerNode: 120
    authorizedNetworks: [198.51.100.0/24]
    sshSources: [198.51.100.0/24]
    exposeNodePorts: true
    mtu: 1300
    autoUpgrade: true
    maintenance.patching: false
    maintenance.checkEvery: 1h
    maintenance.timeZone: Europe/Berlin
    maintenance.holdEdits: {given: &window {maintenance: {windows: [{start: "02:00", duration: 4h}]}}, to: true}
    maintenance.windows[0].days: {given: *window, to: [Sat]}
    maintenance.windows[0].start: {given: *window, to: "03:00"}
    maintenance.windows[0].duration: {given: *window, to: 1h}
    repair.maxAtOnce: 2
    forceDrainAfter: 30m
    certificateLifetime: 90d
    etcdSnapshots.every: 1h
    etcdSnapshots.keep: 5
    deletionProtection: true
    paused: true

- kind: InputManifest
  under: spec.loadBalancers
  fields:
    roles[0].name: {to: site, with: {"clusters[0].roles": [site]}}
    roles[0].protocol: udp
    roles[0].port: 8443
    roles[0].targetPort: 30444
    roles[0].targetPools: [rack]
    roles[0].settings.proxyProtocol: true
    roles[0].settings.stickySessions: true
    clusters[0].name: door
    clusters[0].roles: [web, spare]
    clusters[0].targetedK8s:
      given:
        spec.kubernetes.clusters[1]: {name: lab, version: 1.34.3, network: 192.168.3.0/24, pools: {control: [control], compute: [compute]}}
      to: lab
    clusters[0].pools: [edge, control]
    clusters[0].dns.dnsZone: example.org
    clusters[0].dns.provider: cloud
    clusters[0].dns.hostname: store
    clusters[0].dns.alternativeNames: [www]
    clusters[0].hostname: {given: {"clusters[0].dns": null}, to: shop.example.com}

- kind: InputManifest
  under: spec.loadBalancers.clusters[0].services
  given: {ports: [{protocol: tcp, port: 8000}]}
  fields:
    ports[0].protocol: udp
    ports[0].port: 8001
    ports[0].endPort: 8099
    maxPorts: 10
    requireClass: true
    targetPools: [rack]

- kind: InputManifest
  under: spec.managedClusters[0]
  fields:
    name: site
    type: {to: eks, outcome: invalid}
    provider: {to: other, outcome: refused}
    version: "1.35"
    location.region: {to: europe-west2, outcome: refused}
    location.zone: {given: {location: {zone: europe-west1-b}}, to: europe-west1-c, outcome: refused}
    location.nodeZones: [europe-west1-b]
    network.name: {to: other, outcome: refused}
    network.subnet: {to: other, outcome: refused}
    network.access: private
    network.controlPlaneRange: {given: {network.access: private}, to: 172.16.0.0/28, outcome: refused}
    network.publicEndpoint: {given: {network.access: private}, to: false}
    network.vpcNative: {to: false, outcome: refused}
    network.podRange: {to: /14, outcome: refused}
    network.serviceRange: {to: /20, outcome: refused}
    network.podRangeName: {to: pods, outcome: refused}
    network.serviceRangeName: {to: services, outcome: refused}
    network.maxPodsPerNode: {to: 64, outcome: refused}
    network.authorizedNetworks: [198.51.100.0/24]
    description: {to: other, outcome: refused}
    labels: {to: {team: web}}
    annotations: {to: {team: web}}
    blueprint.bundle: other
    blueprint.version: v2
    shareWith: [other]
    security.workloadIdentity: true
    security.googleGroup: gke-security-groups@example.com
    security.legacyAuthorization: true
    security.clientCertificate: {to: true, outcome: refused}
    features.logging: []
    features.monitoring: []
    features.managedPrometheus: true
    features.backup: true
    features.diskCsiDriver: false
    features.filestoreCsiDriver: true
    features.imageStreaming: true
    features.applicationManager: {to: true, outcome: invalid}
    preBootstrapCommands: {to: [sync], outcome: invalid}
    deletionProtection: true
    paused: true
- kind: InputManifest
  under: spec.managedClusters[0].pools[0]
  fields:
    name: other
    version: {given: {"spec.managedClusters[0].version": 1.34.1-gke.1000}, to: 1.34.1-gke.1000}
    count: 2
    autoscaler.min: {given: &scaled {count: null, autoscaler: {min: 0, max: 3}}, to: 1}
    autoscaler.max: {given: *scaled, to: 4}
    zones: [europe-west1-b]
    imageType: UBUNTU_CONTAINERD
    machineType: e2-small
    bootDiskType: pd-ssd
    bootDiskSize: {to: 50, outcome: refused}
    maxPodsPerNode: {to: 64, outcome: refused}
    networkTags: [web]
    integrityMonitoring: {to: false, outcome: refused}
    serviceAccount: {to: nodes@shop.iam.gserviceaccount.com, outcome: refused}
    secureBoot: {to: true, outcome: refused}
    labels: {to: {team: web}}
    taints[0].key: other
    taints[0].value: other
    taints[0].effect: NoSchedule
    taints[0].timeAdded: "2026-01-31T12:00:00Z"
    metadata: {to: {team: web}, outcome: refused}
    autoUpgrade: false
    upgrade.strategy: BlueGreen
    upgrade.maxSurge: 2
    upgrade.maxUnavailable: 1
    upgrade.batchSize: {given: &blue_green {upgrade.strategy: BlueGreen}, to: 2}
    upgrade.batchSoak: {given: *blue_green, to: 5m}
    upgrade.soak: {given: *blue_green, to: 5m}

- kind: Bundle
  under: spec
  fields: &of_bundle
    source.git.url: https://git.test/other
    source.git.revision: v2
    source.git.path: other
    source.chart.repository: {given: &chart {source: {chart: {repository: "https://charts.test", name: a, version: 1.0.0}}}, to: "oci://charts.test"}
    source.chart.name: {given: *chart, to: b}
    source.chart.version: {given: *chart, to: 1.0.1}
    source.inline:
      given: {source: {inline: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"}}
      to: "{apiVersion: v1, kind: Namespace, metadata: {name: b}}"
    source.secretName: git
    clusterSelector.matchLabels: {to: {tier: lab}}
    clusterSelector.matchExpressions[0].key: team
    clusterSelector.matchExpressions[0].operator: NotIn
    clusterSelector.matchExpressions[0].values: [lab]
    namespace: other
    values: {to: {colour: red}}
    clusterValues[0].selector.matchLabels: {to: {tier: lab}}
    clusterValues[0].selector.matchExpressions[0].key: team
    clusterValues[0].selector.matchExpressions[0].operator: NotIn
    clusterValues[0].selector.matchExpressions[0].values: [lab]
    clusterValues[0].values: {to: {replicas: 3}}
    dependsOn: [other]
    maxAtOnce: 2
    interval: 1m
    timeout: 1m
    keepDrift: true
    keepObjects: true
    ignore[0].paths: [/spec/paused]
    ignore[0].target.group: apps
    ignore[0].target.kind: StatefulSet
    ignore[0].target.name: web
    ignore[0].target.namespace: shop
    recreate: true
# The same in a Bundle that selects no cluster of the file.
- kind: Bundle
  under: spec
  given: {clusterSelector.matchLabels: {tier: elsewhere}}
  fields: *of_bundle

- kind: TemplateGitReference
  under: spec
  fields:
    endpoint.url: git.test/other
    endpoint.protocol: {to: ssh, outcome: invalid}
    auth.secretRef.name: fresh
    auth.secretRef.namespace: fresh
    commit: v2
    paths.terraformer: other
    paths.playbooks: other
    paths.configLb: &unread {to: other, outcome: {none: "Claudie's schema requires it, and nothing reads it"}}
    paths.configK8s: *unread
    paths.manifestsK8s: *unread
- kind: InputManifest
  under: spec.kubernetes.clusters[0]
  given:
    oidc: {issuerUrl: "https://login.test", clientId: shop, bindings: [{group: staff, clusterRole: view}]}
    audit: {policy: &file {secretRef: {name: files, namespace: team}, key: one}, webhook: *file}
    registryLogins: {name: logins, namespace: team}
  fields:
    deferHardening: true
    unenforcedNetworkPolicies: warn
    registryLogins.name: fresh
    registryLogins.namespace: fresh
    audit.policy.key: fresh
    audit.policy.secretRef.name: fresh
    audit.policy.secretRef.namespace: fresh
    audit.webhook.key: fresh
    audit.webhook.secretRef.name: fresh
    audit.webhook.secretRef.namespace: fresh
    oidc.issuerUrl: "https://other.test"
    oidc.clientId: fresh
    oidc.certificateAuthority: "-----BEGIN CERTIFICATE-----"
    oidc.usernameClaim: sub
    oidc.groupsClaim: roles
    oidc.extraScopes: [groups]
    oidc.bindings[0].group: fresh
    oidc.bindings[0].clusterRole: edit
    oidc.bindings[0].namespace: fresh
- kind: InputManifest
  under: spec.kubernetes.clusters[0].controlPlane.apiServer
  given: {files: [*file]}
  fields: &component
    extraArgs: {to: {v: "4"}}
    featureGates: {to: {SomeFeature: true}}
    files[0].key: fresh
    files[0].secretRef.name: fresh
    files[0].secretRef.namespace: fresh
- {kind: InputManifest, under: "spec.kubernetes.clusters[0].controlPlane.controllerManager", given: {files: [*file]}, fields: *component}
- {kind: InputManifest, under: "spec.kubernetes.clusters[0].controlPlane.scheduler", given: {files: [*file]}, fields: *component}
- {kind: InputManifest, under: "spec.kubernetes.clusters[0].controlPlane.etcd", given: {files: [*file]}, fields: *component}
- kind: InputManifest
  under: spec.nodePools.dynamic[1]
  fields: &tuning
    kubelet: {to: {cpuManagerReconcilePeriod: 5s}}
    sysctls: {to: {net.ipv4.tcp_keepalive_time: "600"}}
    patching: true
- {kind: InputManifest, under: "spec.nodePools.static[0]", fields: *tuning}
