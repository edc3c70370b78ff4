apiVersion: v1
kind: Namespace
metadata:
  name: claudie
  labels:
    app.kubernetes.io/part-of: claudie
    pod-security.kubernetes.io/enforce: restricted
