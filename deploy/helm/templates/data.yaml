{{- if not .Values.data.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-data
  labels: {{ include "tallyworks.labels" (list . "execution") }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "tallyworks.claim" .Values.data | nindent 2 }}
{{- else }}
{{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace .Values.data.existingClaim }}
{{- if not (has $.Values.data.accessMode .spec.accessModes) }}
{{- fail (printf "The claim %s is not %s, as data.accessMode says." .metadata.name $.Values.data.accessMode) }}
{{- end }}
{{- end }}
{{- end }}
