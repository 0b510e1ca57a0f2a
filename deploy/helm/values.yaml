# Required. Build it from deploy/Dockerfile, and push it where the cluster can pull it.
image: ""
imagePullSecrets: []

# What browsers and scripts use. The default suits `kubectl port-forward`.
publicUrl: http://localhost:7420
ingress:
  # For the host of publicUrl.
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

secrets:
  # A Secret of yours with service-token and master-key, and database-password and nats-password for the
  # chart's own servers. Without it, one is generated at the first install and never touched again.
  existing: ""

postgres:
  # A Secret whose key `url` names your PostgreSQL. Without it, the chart runs one instance.
  urlSecret: ""
  image: docker.io/pgvector/pgvector:pg18
  size: 10Gi
  storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 512Mi}
nats:
  # The same for NATS with JetStream.
  urlSecret: ""
  image: docker.io/library/nats:2.11-alpine
  size: 5Gi
  storageClass: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# Execution's folder, with kept repositories and checkpoints. Several replicas need ReadWriteMany.
data:
  accessMode: ReadWriteOnce
  size: 20Gi
  storageClass: ""
  # A claim of yours, whose access mode is the one above.
  existingClaim: ""

# Runs no service, and one idle execution pod for `tallyworks cluster restore`.
restoring: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, for the DNS name `tallyworks`. It encrypts calls between services.
  secret: ""

# For every service. Each entry of `services` takes the same keys, which win.
defaults:
  replicas: 1
  # Above `replicas`, it adds an autoscaler that aims at `targetCpu` percent of the request.
  maxReplicas: 0
  targetCpu: 70
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  # More variables, and Secrets that hold some.
  env: {}
  envSecrets: []
  # More volumes and their mounts, as for TALLYWORKS_MOUNT_BASE or SSL_CERT_FILE.
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
services:
  gateway: {}
  execution: {}
  broker: {}
  backlog: {}
  metering: {}
  catalog: {}

drain:
  # How long a pod serves on after SIGTERM, while it reports unready.
  delaySeconds: 5
  # How long model calls, commands and requests may then take to end.
  seconds: 300

# Private ranges that providers, git remotes and webhooks may be in.
allowedNetworks: []

sandboxes:
  # By default NAMESPACE-RELEASE-sandboxes. The chart makes it.
  namespace: ""
  image: docker.io/library/python:3.13-bookworm
  # Secrets in that namespace.
  imagePullSecrets: []
  runtimeClass: ""
  size: 10Gi
  storageClass: ""
  nodeSelector: {}
  tolerations: []
  # A ResourceQuota's `hard`, such as {pods: "50"}.
  quota: {}
  # Out of reach even with egress, besides private and link-local ranges. Add the addresses of your nodes,
  # pods and API server if they are public.
  closedNetworks: []
  # More NetworkPolicy egress rules, for a package mirror or a node-local name server.
  extraEgress: []

monitoring:
  # An OTLP receiver that speaks gRPC, such as http://collector.monitoring:4317.
  otlpEndpoint: ""
  # The namespace that may scrape the pods.
  namespace: ""
  # A PodMonitor and alert rules for the Prometheus operator, with these labels.
  prometheusOperator: false
  labels: {}
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
