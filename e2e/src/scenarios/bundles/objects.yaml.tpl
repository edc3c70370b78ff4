apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ randAlpha 16 }}
  greeting: {{ .Values.greeting | quote }}
  {{- if .Values.extra }}
  extra: {{ .Values.extra }}
  {{- end }}
  version: {{ .Chart.Version }}
  hasJobs: {{ .Capabilities.APIVersions.Has "batch/v1/Job" | quote }}
{{- if and .Values.image .Release.IsInstall }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-key
  annotations: { helm.sh/hook: pre-install }
stringData:
  key: {{ randAlpha 16 }}
{{- end }}
{{- if .Values.image }}
{{- $pod := dict "terminationGracePeriodSeconds" 1 "tolerations" (list (dict "operator" "Exists")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector: { matchLabels: { app: {{ .Release.Name }} } }
  template:
    metadata: { labels: { app: {{ .Release.Name }} } }
    spec:
      {{- toYaml $pod | nindent 6 }}
      containers:
        - { name: main, image: {{ .Values.image }}, imagePullPolicy: Never, command: [sleep, "99999"] }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: { helm.sh/hook: pre-install }
spec:
  template:
    spec:
      {{- toYaml $pod | nindent 6 }}
      restartPolicy: Never
      containers:
        - { name: main, image: {{ .Values.image }}, imagePullPolicy: Never, command: [sleep, "2"] }
{{- end }}
