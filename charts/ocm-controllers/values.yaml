image:
  # Where `just push` put the images, such as registry.example/ocm. There is no public one.
  registry: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# Where OCM's hub components run. It must exist.
ocmNamespace: open-cluster-management-hub

# For every controller. The same key under a controller replaces the whole value, for that one.
defaults:
  # One replica leads. The others keep warm caches and take over at once.
  replicas: 1
  logLevel: info
  logFormat: text
  # Kubernetes expands $(NAME) in these two.
  extraArgs: []
  extraEnv: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # If empty, replicas prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  # No user is named, so that OpenShift can assign one. The images run as 65532.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # Lets evictions take one pod at a time.
  podDisruptionBudget: false

# The two ClusterRoles of managed-cluster agents.
clusterrole:
  enabled: true
  # Each controller's `image` may set `repository` (in full), `tag` and `digest`.
  image: {}
  # These follow docs/performance.md, for up to 5,000 installs.
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 128Mi}
  # Extra labels for both roles.
  labels: {}

# The `default` and `global` cluster sets, default membership, and set and binding status.
clusterset:
  enabled: true
  image: {}
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 128Mi}

# Installs, config choice and staged rollout. Stands by while upstream's add-on manager runs.
addonLifecycle:
  enabled: true
  image: {}
  resources:
    requests: {cpu: 10m, memory: 24Mi}
    limits: {memory: 256Mi}
  # Serve klusterlets whose add-ons reach the hub with ServiceAccount tokens, as upstream does. It
  # takes the right to create any account's token, so set this to false if yours use certificates.
  tokenAgents: true

# Delivers AddOnTemplates. Stands by while upstream's add-on manager runs.
templateAddon:
  enabled: true
  image: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  # The roles that a template's hubPermissions may give to agents:
  #   - greeter-hub                           a ClusterRole
  #   - {namespace: reports, name: writer}    a Role
  bindableRoles: []
  # The custom signers whose requests may be approved and signed, such as example.com/agents.
  signers: []
  # The Secrets that hold those signers' CAs. The namespace defaults to ocmNamespace.
  #   - {namespace: pki, name: agents-ca}
  signingCAs: []

# Delivers KubeStellar's status agent.
statusAddon:
  enabled: false
  image: {}
  resources:
    requests: {cpu: 10m, memory: 24Mi}
    limits: {memory: 128Mi}
  # The WorkStatus CRD. It stays on uninstall.
  installCRDs: true
  # The defaults are those of KubeStellar's chart. Any change restarts every agent.
  agent:
    image: ghcr.io/kubestellar/ocm-status-addon:0.2.0-rc17
    # Each is passed to the agent as --NAME=VALUE; null leaves one out.
    flags:
      hub-burst: 10
      hub-qps: 5
      local-burst: 10
      local-qps: 5
      log-flush-frequency: 5s
      logging-format: text
      metrics-bind-addr: ":8080"
      pprof-bind-addr: ":8082"
      v: 0
      vmodule: ""
  # The ClusterManagementAddOn, its Placement and its set binding. They stay on uninstall.
  addon:
    create: true
    # Of the Placement and the binding. It must exist.
    namespace: open-cluster-management
    placementName: global
    clusterSet: global
    predicates:
      - requiredClusterSelector:
          labelSelector: {}
    # Without these, a cluster that is offline for a moment loses its agent.
    tolerations:
      - {key: cluster.open-cluster-management.io/unreachable, operator: Exists}
      - {key: cluster.open-cluster-management.io/unavailable, operator: Exists}
    # The `namespace` and `name` of an AddOnDeploymentConfig for every agent.
    deploymentConfig: {}
    rolloutStrategy:
      type: All

# KubeSphere's operator add-ons. Needs no OCM.
addonStrategy:
  enabled: false
  image: {}
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 128Mi}
  # The Addon and AddonStrategy CRDs. They stay on uninstall.
  installCRDs: true
  # The resources that strategies' templates may create.
  instanceResources:
    - {group: argoproj.io, resource: argocds}
    - {group: devops.kubesphere.io, resource: releasercontrollers}

monitoring:
  # These two need the Prometheus Operator's CRDs. `labels` are for its selectors.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Lets in only scrapes, and out only requests to the API server.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape; anyone if empty.
  scrapers: []
  # Policies see the API server's own address and port, not its Service's.
  egress:
    - ports:
        - {port: 443, protocol: TCP}
        - {port: 6443, protocol: TCP}
