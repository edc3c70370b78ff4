{{- $old := lookup "v1" "Secret" .Release.Namespace "database" }}
apiVersion: v1
kind: Secret
metadata: {name: database}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  round: {{ .Values.round | default "none" | quote }}
  random: {{ randAlphaNum 16 | quote }}
  {{- $has := .Capabilities.APIVersions }}
  served: "{{ $has.Has "policy/v1beta1" }} {{ $has.Has "policy/v1" }} {{ $has.Has "v1/Service" }}"
{{- if .Release.IsInstall }}
---
apiVersion: v1
kind: Secret
metadata:
  name: data-key
  annotations: {helm.sh/hook: pre-install}
stringData: {key: {{ randAlphaNum 16 | quote }}}
{{- end }}
