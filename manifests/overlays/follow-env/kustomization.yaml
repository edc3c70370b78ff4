# Copies the values of `env` that probes, ports and replicas must repeat. List it after whatever changes `env`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source: { kind: ConfigMap, name: env, fieldPath: data.PROMETHEUS_PORT }
    targets:
      - select:
          kind: Deployment
          labelSelector: &services app.kubernetes.io/name in (claudie-operator, manager, terraformer, ansibler, kube-eleven, kuber)
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=metrics].containerPort
      - select: { kind: Service, labelSelector: *services }
        fieldPaths:
          - spec.ports.[name=metrics].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.WEBHOOK_TLS_PORT }
    targets:
      - select: { kind: Deployment, name: claudie-operator }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=webhook].containerPort
  - source: { kind: ConfigMap, name: env, fieldPath: data.WEBHOOK_PATH }
    targets:
      - select: { kind: ValidatingWebhookConfiguration, name: claudie-webhook }
        fieldPaths:
          - webhooks.0.clientConfig.service.path
  - source: { kind: ConfigMap, name: env, fieldPath: data.NATS_CLUSTER_SIZE }
    targets:
      - select: { kind: StatefulSet, name: nats }
        fieldPaths:
          - spec.replicas
  - source: { kind: ConfigMap, name: env, fieldPath: data.NATS_CLUSTER_PORT }
    targets:
      - select: { kind: StatefulSet, name: nats }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=client].containerPort
      - select: { kind: Service, name: nats }
        fieldPaths:
          - spec.ports.[name=client].port

  - source: { kind: ConfigMap, name: env, fieldPath: data.OPERATOR_PORT }
    targets:
      - select: { kind: Deployment, name: claudie-operator }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=grpc].containerPort
          - spec.template.spec.containers.0.startupProbe.grpc.port
          - spec.template.spec.containers.0.readinessProbe.grpc.port
          - spec.template.spec.containers.0.livenessProbe.grpc.port
      - select: { kind: Service, name: claudie-operator }
        fieldPaths:
          - spec.ports.[name=grpc].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.OPERATOR_HEALTHCHECK_READINESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: claudie-operator }
        fieldPaths:
          - spec.template.spec.containers.0.readinessProbe.grpc.service
  - source: { kind: ConfigMap, name: env, fieldPath: data.OPERATOR_HEALTHCHECK_LIVENESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: claudie-operator }
        fieldPaths:
          - spec.template.spec.containers.0.startupProbe.grpc.service
          - spec.template.spec.containers.0.livenessProbe.grpc.service

  - source: { kind: ConfigMap, name: env, fieldPath: data.MANAGER_PORT }
    targets:
      - select: { kind: Deployment, name: manager }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=grpc].containerPort
          - spec.template.spec.containers.0.startupProbe.grpc.port
          - spec.template.spec.containers.0.readinessProbe.grpc.port
          - spec.template.spec.containers.0.livenessProbe.grpc.port
      - select: { kind: Service, name: manager }
        fieldPaths:
          - spec.ports.[name=grpc].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.MANAGER_HEALTHCHECK_READINESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: manager }
        fieldPaths:
          - spec.template.spec.containers.0.readinessProbe.grpc.service
  - source: { kind: ConfigMap, name: env, fieldPath: data.MANAGER_HEALTHCHECK_LIVENESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: manager }
        fieldPaths:
          - spec.template.spec.containers.0.startupProbe.grpc.service
          - spec.template.spec.containers.0.livenessProbe.grpc.service

  - source: { kind: ConfigMap, name: env, fieldPath: data.TERRAFORMER_PORT }
    targets:
      - select: { kind: Deployment, name: terraformer }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=grpc].containerPort
          - spec.template.spec.containers.0.startupProbe.grpc.port
          - spec.template.spec.containers.0.readinessProbe.grpc.port
          - spec.template.spec.containers.0.livenessProbe.grpc.port
      - select: { kind: Service, name: terraformer }
        fieldPaths:
          - spec.ports.[name=grpc].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.TERRAFORMER_HEALTHCHECK_READINESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: terraformer }
        fieldPaths:
          - spec.template.spec.containers.0.readinessProbe.grpc.service
  - source: { kind: ConfigMap, name: env, fieldPath: data.TERRAFORMER_HEALTHCHECK_LIVENESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: terraformer }
        fieldPaths:
          - spec.template.spec.containers.0.startupProbe.grpc.service
          - spec.template.spec.containers.0.livenessProbe.grpc.service

  - source: { kind: ConfigMap, name: env, fieldPath: data.ANSIBLER_PORT }
    targets:
      - select: { kind: Deployment, name: ansibler }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=grpc].containerPort
          - spec.template.spec.containers.0.startupProbe.grpc.port
          - spec.template.spec.containers.0.readinessProbe.grpc.port
          - spec.template.spec.containers.0.livenessProbe.grpc.port
      - select: { kind: Service, name: ansibler }
        fieldPaths:
          - spec.ports.[name=grpc].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.ANSIBLER_HEALTHCHECK_READINESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: ansibler }
        fieldPaths:
          - spec.template.spec.containers.0.readinessProbe.grpc.service
  - source: { kind: ConfigMap, name: env, fieldPath: data.ANSIBLER_HEALTHCHECK_LIVENESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: ansibler }
        fieldPaths:
          - spec.template.spec.containers.0.startupProbe.grpc.service
          - spec.template.spec.containers.0.livenessProbe.grpc.service

  - source: { kind: ConfigMap, name: env, fieldPath: data.KUBE_ELEVEN_PORT }
    targets:
      - select: { kind: Deployment, name: kube-eleven }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=grpc].containerPort
          - spec.template.spec.containers.0.startupProbe.grpc.port
          - spec.template.spec.containers.0.readinessProbe.grpc.port
          - spec.template.spec.containers.0.livenessProbe.grpc.port
      - select: { kind: Service, name: kube-eleven }
        fieldPaths:
          - spec.ports.[name=grpc].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.KUBE_ELEVEN_HEALTHCHECK_READINESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: kube-eleven }
        fieldPaths:
          - spec.template.spec.containers.0.readinessProbe.grpc.service
  - source: { kind: ConfigMap, name: env, fieldPath: data.KUBE_ELEVEN_HEALTHCHECK_LIVENESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: kube-eleven }
        fieldPaths:
          - spec.template.spec.containers.0.startupProbe.grpc.service
          - spec.template.spec.containers.0.livenessProbe.grpc.service

  - source: { kind: ConfigMap, name: env, fieldPath: data.KUBER_PORT }
    targets:
      - select: { kind: Deployment, name: kuber }
        fieldPaths:
          - spec.template.spec.containers.0.ports.[name=grpc].containerPort
          - spec.template.spec.containers.0.startupProbe.grpc.port
          - spec.template.spec.containers.0.readinessProbe.grpc.port
          - spec.template.spec.containers.0.livenessProbe.grpc.port
      - select: { kind: Service, name: kuber }
        fieldPaths:
          - spec.ports.[name=grpc].port
  - source: { kind: ConfigMap, name: env, fieldPath: data.KUBER_HEALTHCHECK_READINESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: kuber }
        fieldPaths:
          - spec.template.spec.containers.0.readinessProbe.grpc.service
  - source: { kind: ConfigMap, name: env, fieldPath: data.KUBER_HEALTHCHECK_LIVENESS_SERVICE_NAME }
    targets:
      - select: { kind: Deployment, name: kuber }
        fieldPaths:
          - spec.template.spec.containers.0.startupProbe.grpc.service
          - spec.template.spec.containers.0.livenessProbe.grpc.service
