{{- define "tallyworks.secret" -}}
{{ .Values.secrets.existing | default (printf "%s-secrets" .Release.Name) }}
{{- end }}

{{- define "tallyworks.dataClaim" -}}
{{ .Values.data.existingClaim | default (printf "%s-data" .Release.Name) }}
{{- end }}

{{- define "tallyworks.sandboxNamespace" -}}
{{ .Values.sandboxes.namespace | default (printf "%s-%s-sandboxes" .Release.Namespace .Release.Name) }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "tallyworks.labels" -}}
{{ dict "app.kubernetes.io/name" "tallyworks" "app.kubernetes.io/instance" (first .).Release.Name "app.kubernetes.io/component" (last .) | toJson }}
{{- end }}

{{- define "tallyworks.metadata" -}}
{name: {{ (first .).Release.Name }}-{{ last . }}, labels: {{ include "tallyworks.labels" . }}}
{{- end }}

{{/* A service's own values over the defaults. Takes (list $ SERVICE). */}}
{{- define "tallyworks.service" -}}
{{ mergeOverwrite (deepCopy (first .).Values.defaults) (get (first .).Values.services (last .) | default dict) | toJson }}
{{- end }}

{{- define "tallyworks.services" -}}
["gateway", "execution", "broker", "backlog", "metering", "catalog"]
{{- end }}

{{/* Takes the user's id. */}}
{{- define "tallyworks.podSecurity" -}}
runAsNonRoot: true
runAsUser: {{ . }}
runAsGroup: {{ . }}
fsGroup: {{ . }}
fsGroupChangePolicy: OnRootMismatch
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "tallyworks.containerSecurity" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{- define "tallyworks.pullSecrets" -}}
[{{ range . }}{name: {{ quote . }}}, {{ end }}]
{{- end }}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "tallyworks.fromSecret" -}}
{name: {{ index . 0 }}, valueFrom: {secretKeyRef: {name: {{ index . 1 }}, key: {{ index . 2 }}, optional: {{ hasPrefix "previous-" (index . 2) }}}}}
{{- end }}

{{/* Takes values with a size, a storage class and perhaps an access mode. */}}
{{- define "tallyworks.claim" -}}
accessModes: [{{ .accessMode | default "ReadWriteOnce" }}]
resources: {requests: {storage: {{ .size }}}}
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
