# `kubectl apply -k .` installs Keelson with the settings of `.env`. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manifests/base
# Kustomize reads no file above its own folder, which is why this one is here.
configMapGenerator:
  - name: env
    namespace: claudie
    behavior: merge
    envs: [.env]
components:
  - manifests/overlays/follow-env
