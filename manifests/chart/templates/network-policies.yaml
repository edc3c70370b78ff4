# Selects all of Keelson's pods, so whatever no policy admits is refused.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
  namespace: {{ .Release.Namespace }}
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
{{ include "keelson.metadata" (list . "claudie-operator") }}
spec:
  podSelector:
    matchLabels: {{ include "keelson.labels" "claudie-operator" }}
  policyTypes: [Ingress]
  ingress:
    # From anywhere, since no selector names the API server.
    - ports: [{ port: webhook }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "keelson.metadata" (list . "manager") }}
spec:
  podSelector:
    matchLabels: {{ include "keelson.labels" "manager" }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: grpc }]
      from:
        {{- include "keelson.peers" (list "claudie-operator" "terraformer" "ansibler" "kube-eleven" "kuber" "cluster-autoscaler") | nindent 8 }}
