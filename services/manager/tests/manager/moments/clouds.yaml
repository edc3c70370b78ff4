# Built-in modules and static hosts, with most optional fields set. Nothing ever connects to its machines.
apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata: {name: clouds, namespace: team}
spec:
  providers:
    - {name: hetzner, providerType: hetzner, secretRef: {name: hetzner, namespace: team}}
    - {name: ovh, providerType: ovh, secretRef: {name: ovh, namespace: team}}
    - {name: amazon, providerType: aws, secretRef: {name: aws, namespace: team}}
    - {name: dns, providerType: cloudflare, secretRef: {name: cloudflare, namespace: team}}
  nodePools:
    dynamic:
      - name: control
        providerSpec: {name: hetzner, region: fsn1, zone: fsn1-dc14}
        serverType: cpx22
        image: ubuntu-24.04
        count: 3
      - name: compute-with-a-name-that-is-too-long-for-the-name-of-a-machine
        providerSpec: {name: ovh, region: GRA11}
        serverType: b3-8
        image: Ubuntu 24.04
        count: 2
        storageDiskSize: 80
        labels: {tier: Front End}
        annotations: {node.longhorn.io/default-node-tags: '["fast"]'}
        taints:
          - {key: example.com/web, value: only, effect: NoSchedule}
        preBootstrapCommands: [echo planted-command]
        upgrade: {strategy: Surge, maxSurge: 2, maxUnavailable: 1}
      - name: burst
        providerSpec: {name: amazon, region: eu-central-1, zone: eu-central-1a}
        serverType: t3.large
        image: ami-0123456789abcdef0
        spot: true
        autoscaler: {min: 1, max: 5}
        machineSpec: {cpuCount: 2, memory: 8}
        upgrade: {strategy: BlueGreen, soak: 1h}
      - name: edge
        providerSpec: {name: hetzner, region: fsn1}
        serverType: cpx22
        image: ubuntu-24.04
        count: 2
    static:
      - name: rack
        sshPort: 2222
        site: cellar
        behindNat: true
        jumpHost: {endpoint: 192.0.2.99, sshPort: 2200, username: jump, secretRef: {name: ssh, namespace: team}}
        hooks:
          templatesRef: {name: infra, namespace: team}
          beforeJoin: [harden.yaml]
          afterJoin: [register.yaml]
          beforeRemoval: [deregister.yaml]
        nodes:
          - {endpoint: 192.0.2.1, secretRef: {name: ssh, namespace: team}}
          - {endpoint: host-b.example.com, username: ubuntu, secretRef: {name: ssh, namespace: team}}
  kubernetes:
    clusters:
      - name: Shop
        version: v1.33.5
        network: 192.168.2.0/24
        podCidr: 10.32.0.0/16
        serviceCidr: 10.64.0.0/20
        maxPodsPerNode: 64
        mtu: 1380
        labels: {tier: shop}
        authorizedNetworks: [198.51.100.0/24]
        installationProxy:
          mode: "on"
          endpoint: http://keelson:planted-password@proxy.example.com:3128
          noProxy: .example.com
        addons:
          cilium: {values: {planted: planted-value}}
          metricsServer: {enabled: true}
        repair: {maxAtOnce: 2}
        forceDrainAfter: 2h
        certificateLifetime: 90d
        etcdSnapshots: {every: 6h, keep: 10}
        pools:
          control: [control]
          compute: [compute-with-a-name-that-is-too-long-for-the-name-of-a-machine, burst, rack]
  loadBalancers:
    roles:
      - {name: api, protocol: tcp, port: 6443, targetPort: 6443, targetPools: [control]}
      - name: web
        protocol: tcp
        port: 443
        targetPort: 30443
        targetPools: [rack, burst]
        settings: {proxyProtocol: false, stickySessions: true}
      - {name: names, protocol: udp, port: 53, targetPort: 30053, targetPools: [rack]}
    clusters:
      - name: front
        roles: [api, web, names]
        targetedK8s: shop
        pools: [edge]
        dns: {dnsZone: example.com, provider: dns, hostname: shop}
