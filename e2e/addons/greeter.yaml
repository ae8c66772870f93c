# The demo's add-on. Copy it, change it, and try it with `cargo demo --addon FILE`.
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata:
  name: greeter-v1
spec:
  addonName: greeter
  registration:
    - type: KubeClient
      kubeClient:
        hubPermissions:
          - type: CurrentCluster
            currentCluster:
              clusterRoleName: greeter-hub
  agentSpec:
    workload:
      manifests:
        - apiVersion: v1
          kind: ServiceAccount
          metadata:
            name: greeter
            namespace: open-cluster-management-agent-addon
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata:
            name: greeter
          rules:
            - apiGroups: [""]
              resources: [nodes]
              verbs: [get, list, watch]
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata:
            name: greeter
          roleRef:
            apiGroup: rbac.authorization.k8s.io
            kind: ClusterRole
            name: greeter
          subjects:
            - kind: ServiceAccount
              name: greeter
              namespace: open-cluster-management-agent-addon
        - apiVersion: v1
          kind: ConfigMap
          metadata:
            name: greeter
            namespace: open-cluster-management-agent-addon
          data:
            MESSAGE: "{{GREETING}} from {{CLUSTER_NAME}}"
        - apiVersion: apps/v1
          kind: Deployment
          metadata:
            name: greeter
            namespace: open-cluster-management-agent-addon
          spec:
            replicas: 1
            selector:
              matchLabels:
                app: greeter
            template:
              metadata:
                labels:
                  app: greeter
              spec:
                serviceAccountName: greeter
                containers:
                  - name: agent
                    image: registry.example/greeter:v1
                    args:
                      - --cluster={{CLUSTER_NAME}}
                      - --hub-kubeconfig={{HUB_KUBECONFIG}}
                    envFrom:
                      - configMapRef:
                          name: greeter
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnDeploymentConfig
metadata:
  name: greeter
  namespace: default
spec:
  customizedVariables:
    - name: GREETING
      value: Hello
---
# What each agent may do on the hub, in its own cluster's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: greeter-hub
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update]
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata:
  name: greeter
spec:
  addOnMeta:
    displayName: Greeter
  supportedConfigs:
    - group: addon.open-cluster-management.io
      resource: addontemplates
      defaultConfig:
        name: greeter-v1
    - group: addon.open-cluster-management.io
      resource: addondeploymentconfigs
      defaultConfig:
        name: greeter
        namespace: default
  installStrategy:
    type: Placements
    placements:
      - name: all
        namespace: default
