# Generated: see manifests/README.md.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mongodb
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: client }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/part-of: claudie }
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [manager] }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mongodb
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
data:
  create-mongodb-user.sh: |
    #!/bin/bash
    # Succeeds once MongoDB has a user. A new server accepts its first one over loopback only, and the image has no
    # client, so this writes the one command in MongoDB's wire format.
    set -euo pipefail
    # Lengths are in bytes.
    export LC_ALL=C
  
    int32() {
        printf '%b' "$(printf '\\x%02x' $(($1 & 255)) $(($1 >> 8 & 255)) $(($1 >> 16 & 255)) $(($1 >> 24)))"
    }
  
    # text NAME VALUE
    text() {
        printf '\x02%s\0' "$1"
        int32 $((${#2} + 1))
        printf '%s\0' "$2"
    }
  
    # Wraps the fields that a command prints.
    document() {
        int32 $(($("$@" | wc -c) + 5))
        "$@"
        printf '\0'
    }
  
    create_user() {
        text createUser "$MONGODB_USERNAME"
        text pwd "$MONGODB_PASSWORD"
        printf '\x04roles\0'
        document text 0 root
        text "\$db" admin
    }
  
    exec 3<>/dev/tcp/127.0.0.1/27017
    {
        # Length, request id, id answered, OP_MSG and flags, then the kind of the one section.
        for field in $(($(document create_user | wc -c) + 21)) 1 0 2013 0; do
            int32 "$field"
        done
        printf '\0'
        document create_user
    } >&3
    length=$(head -c 4 <&3 | od -An -tu4)
    reply=$(head -c $((length - 4)) <&3 | tr -cd '[:print:]')
  
    # Once a user exists, the server asks even its loopback for a password.
    if [[ $reply == *errmsg* && $reply != *Unauthorized* ]]; then
        echo "MongoDB refuses to create the user of mongo-secret: $reply"
        exit 1
    fi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mongodb
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 10Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: mongodb
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
spec:
  selector: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
  ports:
    - { name: client, port: 27017, targetPort: client }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mongodb
  namespace: claudie
  labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
spec:
  replicas: 1
  # Two servers must never share the volume.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
  template:
    metadata:
      labels: { app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: mongodb }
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
        - name: mongodb
          image: "registry.invalid/keelson/mongodb:0.1.0"
          resources: {"requests":{"cpu":"20m","memory":"256Mi"}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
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
            - { name: MONGODB_USERNAME, valueFrom: { secretKeyRef: { name: mongo-secret, key: username } } }
            - { name: MONGODB_PASSWORD, valueFrom: { secretKeyRef: { name: mongo-secret, key: password } } }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scripts, mountPath: /etc/mongodb }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: mongodb } }
        - { name: scripts, configMap: { name: mongodb } }
