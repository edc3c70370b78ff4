{{/* The data of the ConfigMap `env`. What a probe or a port repeats is never left empty. */}}
{{- define "keelson.env" -}}
{{- $settings := .Files.Get "files/settings.yaml" | fromYaml -}}
{{- $env := $settings.env -}}
{{- range $name, $value := .Values.env -}}
  {{- $_ := set $env $name (kindIs "invalid" $value | ternary "" (toString $value)) -}}
{{- end -}}
{{- range $name, $default := $settings.repeated -}}
  {{- $_ := set $env $name (get $env $name | default $default) -}}
{{- end -}}
{{- if .Values.s3.role -}}
  {{- $_ := set $env "KEELSON_BUCKET_USE_ROLE" "true" -}}
{{- end -}}
{{- with .Values.imagePullSecrets -}}
  {{- $_ := set $env "KEELSON_IMAGE_PULL_SECRETS" (get $env "KEELSON_IMAGE_PULL_SECRETS" | default (join "," .)) -}}
{{- end -}}
{{- toYaml $env -}}
{{- end }}

{{/* Takes a workload's name. */}}
{{- define "keelson.labels" -}}
{ app.kubernetes.io/part-of: claudie, app.kubernetes.io/name: {{ . }} }
{{- end }}

{{/* Takes the root, the object's name and, if that differs, its workload's name. */}}
{{- define "keelson.metadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (first .).Release.Namespace }}
  labels: {{ include "keelson.labels" (last .) }}
{{- end }}

{{/* What every pod has. Takes the root. */}}
{{- define "keelson.pod" -}}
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
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What every container has. Takes the root and a key of `images`. */}}
{{- define "keelson.container" -}}
image: {{ get (first .).Values.images (last .) | quote }}
resources: {{ get (first .).Values.resources (last .) | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes a variable, a Secret and its key. */}}
{{- define "keelson.fromSecret" -}}
- { name: {{ index . 0 }}, valueFrom: { secretKeyRef: { name: {{ index . 1 }}, key: {{ index . 2 }} } } }
{{- end }}

{{/* A variable without which the pod must not start. */}}
{{- define "keelson.fromEnv" -}}
- { name: {{ . }}, valueFrom: { configMapKeyRef: { name: env, key: {{ . }} } } }
{{- end }}

{{/* Takes a workload's name. */}}
{{- define "keelson.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{ include "keelson.labels" . }}
{{- end }}

{{/* Takes the root and a workload's name. */}}
{{- define "keelson.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "keelson.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "keelson.labels" (last .) }}
{{- end }}

{{/* The spec of a claim. Takes the root and a size. */}}
{{- define "keelson.claim" -}}
accessModes: [ReadWriteOnce]
resources: { requests: { storage: {{ last . }} } }
{{- with (first .).Values.storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* A peer of a network policy. Takes workloads' names. */}}
{{- define "keelson.peers" -}}
- podSelector:
    matchLabels: { app.kubernetes.io/part-of: claudie }
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [{{ join ", " . }}] }
{{- end }}
