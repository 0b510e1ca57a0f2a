{{- /* A hook is no part of a revision, so no upgrade, rollback or uninstall touches it. */}}
{{- $name := include "tallyworks.secret" . }}
{{- if not (or .Values.secrets.existing (lookup "v1" "Secret" .Release.Namespace $name)) }}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail "Without a cluster to ask, each rendering would make a new master key. Name a Secret of yours in secrets.existing." }}
{{- end }}
{{- if or .Release.IsUpgrade (lookup "v1" "PersistentVolumeClaim" .Release.Namespace (printf "%s-data" .Release.Name)) }}
{{- fail (printf "The Secret %s is gone, and a new one would not open the stored keys. Restore it from your backup." $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{ include "tallyworks.labels" (list . "secrets") }}
  annotations: {helm.sh/hook: pre-install}
stringData:
  {{- range list "service-token" "master-key" "database-password" "nats-password" }}
  {{ . }}: {{ randBytes 32 | sha256sum | quote }}
  {{- end }}
{{- end }}
