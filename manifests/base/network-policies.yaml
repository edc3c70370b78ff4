# Generated: see manifests/README.md.
# Selects all of Keelson's pods, so whatever no policy admits is refused.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: claudie }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: metrics }]
      from: [{ namespaceSelector: {} }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: claudie-operator
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: claudie-operator }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: claudie-operator }
  policyTypes: [Ingress]
  ingress:
    # From anywhere, since no selector names the API server.
    - ports: [{ port: webhook }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: manager
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: manager }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: manager }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: grpc }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/part-of: claudie }
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [claudie-operator, terraformer, ansibler, kube-eleven, kuber, cluster-autoscaler] }
