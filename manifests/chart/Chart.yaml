apiVersion: v2
name: keelson
description: Builds and runs Kubernetes clusters across clouds and your own machines
version: 0.1.0
appVersion: 0.1.0
