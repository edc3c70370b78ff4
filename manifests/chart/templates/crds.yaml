{{- /* Deleting a CRD deletes its InputManifests, and so their clusters. In crds/, Helm would never upgrade them. */ -}}
{{ .Files.Get "files/crds.yaml" | replace "\nmetadata:\n" "\nmetadata:\n  annotations:\n    helm.sh/resource-policy: keep\n" }}
