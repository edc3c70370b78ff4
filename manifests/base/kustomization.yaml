apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds.yaml
  - env.yaml
  - access.yaml
  - services.yaml
  - webhook.yaml
  - nats.yaml
  - mongodb.yaml
  - minio.yaml
  - network-policies.yaml
