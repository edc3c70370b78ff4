# Generated: see manifests/README.md.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: minio
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: client }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/part-of: claudie }
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [manager, terraformer, kube-eleven] }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: minio
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 4Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: minio
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
spec:
  selector: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
  ports:
    - { name: client, port: 9000, targetPort: client }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: minio
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
spec:
  replicas: 1
  # Two servers must never share the volume.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
  template:
    metadata:
      labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: minio }
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set MANAGER_PORT and the like to URLs.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      nodeSelector: { kubernetes.io/os: linux, kubernetes.io/arch: amd64 }
      containers:
        - name: minio
          image: "registry.invalid/keelson/minio:0.1.0"
          resources: {"requests":{"cpu":"10m","memory":"192Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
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
            - { name: AWS_ACCESS_KEY_ID, valueFrom: { secretKeyRef: { name: minio-secret, key: AWS_ACCESS_KEY_ID } } }
            - { name: AWS_SECRET_ACCESS_KEY, valueFrom: { secretKeyRef: { name: minio-secret, key: AWS_SECRET_ACCESS_KEY } } }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: minio } }
        - { name: tmp, emptyDir: {} }
