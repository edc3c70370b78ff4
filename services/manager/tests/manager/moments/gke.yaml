apiVersion: claudie.io/v1beta1
kind: InputManifest
metadata: {name: gke, namespace: team}
spec:
  providers:
    - {name: gcp, providerType: gcp, secretRef: {name: gcp, namespace: team}}
  managedClusters:
    - name: web
      type: gke
      provider: gcp
      version: "1.34"
      description: The shop
      labels: {tier: shop}
      annotations: {example.com/owner: web}
      shareWith: [shop]
      location: {region: europe-west1, nodeZones: [europe-west1-b, europe-west1-c]}
      network: {name: net, subnet: sub, maxPodsPerNode: 64, authorizedNetworks: [198.51.100.0/24]}
      security: {workloadIdentity: true}
      features: {backup: true, imageStreaming: true}
      pools:
        - name: main
          machineType: e2-standard-4
          autoscaler: {min: 1, max: 3}
          upgrade: {strategy: BlueGreen, soak: 30m}
        - name: batch
          count: 1
          bootDiskSize: 50
          networkTags: [batch]
          labels: {work: batch}
          metadata: {owner: planted-metadata}
          taints:
            - {key: example.com/batch, value: only, effect: NoSchedule}
