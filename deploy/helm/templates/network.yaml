{{- /* Who may call whom. Brokers forward to the replica that holds a runner's connection. */}}
{{- $services := include "tallyworks.services" . | fromJsonArray }}
{{- $callers := dict
  "gateway" list
  "execution" (list "gateway")
  "broker" (list "gateway" "execution" "broker")
  "backlog" (list "gateway" "execution" "broker")
  "metering" (list "gateway" "execution" "backlog")
  "catalog" (list "gateway" "execution" "metering")
}}
{{- range list "postgres" "nats" }}
{{- if not (get $.Values .).urlSecret }}
{{- $_ := set $callers . $services }}
{{- end }}
{{- end }}
{{- range $name, $from := $callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "tallyworks.metadata" (list $ $name) }}
spec:
  podSelector:
    matchLabels: {{ include "tallyworks.labels" (list $ $name) }}
  policyTypes: [Ingress]
  ingress:
    # The gateway alone is open to all.
    - ports: [{port: main}]
      {{- with $from }}
      from:
        {{- range . }}
        - podSelector:
            matchLabels: {{ include "tallyworks.labels" (list $ .) }}
        {{- end }}
      {{- end }}
    {{- if and $.Values.monitoring.namespace (has $name $services) }}
    - ports: [{port: probes}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Values.monitoring.namespace }}}
    {{- end }}
    {{- if eq $name "broker" }}
    # The canary is open to sandboxes from this side, so that it tests their own rules.
    - ports: [{port: 7423}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "tallyworks.sandboxNamespace" $ }}}
    {{- end }}
{{- end }}
