# Uses the server in `database-url` of the Secret `mongo-secret`, which you create.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { labelSelector: app.kubernetes.io/name=mongodb }
    patch: "{ $patch: delete, apiVersion: v1, kind: Any, metadata: { name: any } }"
