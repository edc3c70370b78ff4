# External templates of both kinds, and containers that are placed on engines.
apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata: {name: templates, namespace: team}
spec:
  providers:
    - name: hetzner
      providerType: hetzner
      secretRef: {name: hetzner, namespace: team}
      templates: {repository: "https://git.test/team/old", path: terraformer/hetzner, tag: v1.0.0}
    - name: amazon
      providerType: aws
      secretRef: {name: aws, namespace: team}
      templatesRef: {name: infra, namespace: team}
    - name: docker
      providerType: docker
      secretRef: {name: engine, namespace: team}
      engines:
        - {name: near, cpuCount: 8, memory: 16}
        - {name: far, secretRef: {name: far-engine, namespace: team}}
  nodePools:
    dynamic:
      - name: control
        providerSpec: {name: amazon, region: eu-central-1, zone: eu-central-1a}
        serverType: t3.medium
        image: ami-0123456789abcdef0
        count: 1
      - name: compute
        providerSpec: {name: hetzner, region: fsn1, zone: fsn1-dc14}
        serverType: cpx22
        image: ubuntu-24.04
        count: 2
      - name: boxes
        providerSpec: {name: docker, region: local, runtime: runc}
        serverType: container
        image: node
        machineSpec: {cpuCount: 1, memory: 2}
        count: 1
      - name: edge
        providerSpec: {name: amazon, region: eu-central-1, zone: eu-central-1a}
        serverType: t3.small
        image: ami-0123456789abcdef0
        count: 1
  kubernetes:
    clusters:
      - name: lab
        version: "1.34"
        network: 192.168.3.0/24
        cni: mesh
        storage: local
        deletionProtection: true
        pools:
          control: [control]
          compute: [compute, boxes]
  loadBalancers:
    roles:
      - {name: web, protocol: tcp, port: 443, targetPort: 30443, targetPools: [compute]}
    clusters:
      - name: front
        roles: [web]
        targetedK8s: lab
        pools: [edge]
        dns: {dnsZone: example.com, provider: amazon, alternativeNames: [www]}
