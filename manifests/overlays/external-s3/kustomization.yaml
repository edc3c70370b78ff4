# Uses the server at BUCKET_URL, with the keys in the Secret `minio-secret`, which you create.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { labelSelector: app.kubernetes.io/name=minio }
    patch: "{ $patch: delete, apiVersion: v1, kind: Any, metadata: { name: any } }"
