{{- if not .Values.mongodb.external -}}
apiVersion: v1
kind: ConfigMap
{{ include "keelson.metadata" (list . "mongodb") }}
data:
  {{- (.Files.Glob "files/create-mongodb-user.sh").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "keelson.metadata" (list . "mongodb") }}
  annotations: { helm.sh/resource-policy: keep }
spec:
  {{- include "keelson.claim" (list . .Values.mongodb.storage) | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "keelson.metadata" (list . "mongodb") }}
spec:
  selector: {{ include "keelson.labels" "mongodb" }}
  ports:
    - { name: client, port: 27017, targetPort: client }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "keelson.metadata" (list . "mongodb") }}
spec:
  podSelector:
    matchLabels: {{ include "keelson.labels" "mongodb" }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: client }]
      from:
        {{- include "keelson.peers" (list "manager") | nindent 8 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "keelson.metadata" (list . "mongodb") }}
spec:
  replicas: 1
  # Two servers must never share the volume.
  strategy: { type: Recreate }
  selector:
    matchLabels: {{ include "keelson.labels" "mongodb" }}
  template:
    metadata:
      labels: {{ include "keelson.labels" "mongodb" }}
    spec:
      automountServiceAccountToken: false
      {{- include "keelson.pod" . | nindent 6 }}
      containers:
        - name: mongodb
          {{- include "keelson.container" (list . "mongodb") | nindent 10 }}
          ports:
            - { name: client, containerPort: 27017 }
          command:
            - mongod
            - --auth
            - --bind_ip_all
            - --nounixsocket
            - --dbpath=/data
            - --quiet
            - --wiredTigerCacheSizeGB=0.25
            - --setParameter=diagnosticDataCollectionEnabled=false
          # A probe, so that it is retried until the server listens and the pod is not ready before.
          startupProbe:
            exec: { command: [bash, /etc/mongodb/create-mongodb-user.sh] }
            periodSeconds: 3
            timeoutSeconds: 30
            failureThreshold: 200
          readinessProbe:
            tcpSocket: { port: client }
            periodSeconds: 5
            timeoutSeconds: 5
          env:
            {{- include "keelson.fromSecret" (list "MONGODB_USERNAME" "mongo-secret" "username") | nindent 12 }}
            {{- include "keelson.fromSecret" (list "MONGODB_PASSWORD" "mongo-secret" "password") | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scripts, mountPath: /etc/mongodb }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: mongodb } }
        - { name: scripts, configMap: { name: mongodb } }
{{- end }}
