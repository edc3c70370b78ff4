# Installs into `keelson` and watches only that namespace. For other names, put the same lines in your own overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: keelson
patches:
  - target: { kind: ConfigMap, name: env }
    patch: |
      - { op: add, path: /data/CLAUDIE_NAMESPACES, value: keelson }
