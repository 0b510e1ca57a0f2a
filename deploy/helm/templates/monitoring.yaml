{{- with .Values.monitoring }}
{{- if .prometheusOperator }}
{{- if not .namespace }}
{{- fail "Set monitoring.namespace to Prometheus's, or the network policies keep it out." }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: {{ $.Release.Name }}, labels: {{ toJson .labels }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tallyworks, app.kubernetes.io/instance: {{ $.Release.Name }}}
  podMetricsEndpoints:
    - port: probes
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ $.Release.Name }}, labels: {{ toJson .labels }}}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $.Release.Name }}-dashboard, labels: {grafana_dashboard: "1"}}
data:
  tallyworks.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
