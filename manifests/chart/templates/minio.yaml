{{- if not (or .Values.s3.external .Values.s3.role) -}}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "keelson.metadata" (list . "minio") }}
  annotations: { helm.sh/resource-policy: keep }
spec:
  {{- include "keelson.claim" (list . .Values.s3.storage) | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "keelson.metadata" (list . "minio") }}
spec:
  selector: {{ include "keelson.labels" "minio" }}
  ports:
    - { name: client, port: 9000, targetPort: client }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "keelson.metadata" (list . "minio") }}
spec:
  podSelector:
    matchLabels: {{ include "keelson.labels" "minio" }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: client }]
      from:
        {{- include "keelson.peers" (list "manager" "terraformer" "kube-eleven") | nindent 8 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "keelson.metadata" (list . "minio") }}
spec:
  replicas: 1
  # Two servers must never share the volume.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{ include "keelson.labels" "minio" }}
  template:
    metadata:
      labels: {{ include "keelson.labels" "minio" }}
    spec:
      automountServiceAccountToken: false
      {{- include "keelson.pod" . | nindent 6 }}
      containers:
        - name: minio
          {{- include "keelson.container" (list . "minio") | nindent 10 }}
          ports:
            - { name: client, containerPort: 9000 }
          command: [serve-bucket]
          startupProbe:
            httpGet: { port: client, path: /healthz }
            periodSeconds: 2
            timeoutSeconds: 5
            # An hour, in which MinIO's objects are carried over.
            failureThreshold: 1800
          readinessProbe:
            httpGet: { port: client, path: /healthz }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { port: client, path: /healthz }
            periodSeconds: 20
            timeoutSeconds: 10
          env:
            {{- include "keelson.fromSecret" (list "AWS_ACCESS_KEY_ID" "minio-secret" "AWS_ACCESS_KEY_ID") | nindent 12 }}
            {{- include "keelson.fromSecret" (list "AWS_SECRET_ACCESS_KEY" "minio-secret" "AWS_SECRET_ACCESS_KEY") | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: minio } }
        - { name: tmp, emptyDir: {} }
{{- end }}
