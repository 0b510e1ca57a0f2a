{{- if .Values.ingress.enabled }}
{{- $url := urlParse .Values.publicUrl }}
{{- if ne $url.scheme "https" }}
{{- fail "An ingress needs publicUrl, and it must be https: tokens and passwords go through it." }}
{{- end }}
{{- if regexMatch "^[0-9.]+$|:" $url.hostname }}
{{- fail "An ingress needs a host name in publicUrl, not an address." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}
  labels: {{ include "tallyworks.labels" (list . "gateway") }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {hosts: [{{ $url.hostname }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ $url.hostname }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ .Release.Name }}-gateway, port: {name: main}}}
{{- end }}
