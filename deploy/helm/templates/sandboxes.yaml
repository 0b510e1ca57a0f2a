{{- $namespace := include "tallyworks.sandboxNamespace" . }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "sandboxes.namespace must be one of their own: whoever makes pods in a namespace can read its Secrets." }}
{{- end }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "tallyworks.metadata" (list . "broker") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: broker, namespace: {{ $namespace }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: broker, namespace: {{ $namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: broker}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-broker, namespace: {{ .Release.Namespace }}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed, namespace: {{ $namespace }}}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: egress, namespace: {{ $namespace }}}
spec:
  podSelector:
    matchLabels: {tallyworks/network: egress}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              {{- range concat (list "10.0.0.0/8" "172.16.0.0/12" "192.168.0.0/16" "100.64.0.0/10" "169.254.0.0/16" "168.63.129.16/32") .Values.sandboxes.closedNetworks }}
              - {{ . }}
              {{- end }}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range .Values.sandboxes.extraEgress }}
    - {{ toJson . }}
    {{- end }}
---
# The control of the broker's check: a pod that must reach the canary, which sandboxes must not.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: control, namespace: {{ $namespace }}}
spec:
  podSelector:
    matchLabels: {tallyworks/network: control}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 7423}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
          podSelector:
            matchLabels: {{ include "tallyworks.labels" (list . "broker") }}
{{- with .Values.sandboxes.quota }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: sandboxes, namespace: {{ $namespace }}}
spec:
  hard: {{ toJson . }}
{{- end }}
