{{- if not .Values.data.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-data
  labels: {{ include "tallyworks.labels" (list . "execution") }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "tallyworks.claim" .Values.data | nindent 2 }}
{{- end }}
