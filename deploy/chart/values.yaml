# Build it from deploy/Dockerfile, and push it to your registry.
image: ""
imagePullSecrets: []

# The namespaces in which engines run, by default the chart's own. Each must exist, and gets the
# ConfigMaps that its pods need.
namespaces: []

# The service accounts there whose pods may attach, each as one engine named NAMESPACE/.../POD.
# Routers send prompts to such an engine, so narrow this where other workloads share a namespace.
engineAccounts: ["*"]

# Further rights, each as "NAMESPACE/ACCOUNT ROLE NAMES". For example:
#   - prod/planner launcher prod
#   - prod/router reader prod/decode
accounts: []

# More than one needs etcd.
replicas: 1

# How much the store may hold, in MiB. Each namespace has a share of that. If you raise it, keep the
# volume, the memory limit and etcd's quota at twice as much.
capacity: 1024

# The volume for SQLite. It is kept when the chart is uninstalled.
storage:
  size: 5Gi
  className: ""

etcd:
  # Such as etcd://etcd-0.etcd,etcd-1.etcd,etcd-2.etcd/launchlink. It takes the place of SQLite.
  url: ""
  # A Secret with ca.crt, tls.crt and tls.key, by which the service reaches etcd.
  secret: ""
  # In place of that Secret, where a service mesh encrypts.
  plaintext: false

# With no issuer, Helm makes an authority and a certificate for ten years, and keeps them.
certManager:
  # Such as {name: my-issuer, kind: ClusterIssuer}.
  issuerRef: {}
  # The issuer's own certificate in PEM, for pods to trust. Pass it with --set-file.
  ca: ""

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}
nodeSelector: {}
tolerations: []
