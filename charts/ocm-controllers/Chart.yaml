apiVersion: v2
name: ocm-controllers
description: Small, independent controllers that take over jobs on an Open Cluster Management hub
type: application
version: 0.1.0
appVersion: 0.1.0
keywords:
  - open-cluster-management
  - multicluster
  - addons
annotations:
  artifacthub.io/license: Apache-2.0
