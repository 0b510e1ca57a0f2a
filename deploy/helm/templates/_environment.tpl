{{/* A service's variables. Takes (list $ SERVICE). */}}
{{- define "tallyworks.environment" -}}
{{- $ := first . }}
{{- $name := last . }}
{{- $secret := include "tallyworks.secret" $ }}
{{- $domain := printf "%s.svc" $.Release.Namespace }}
{{- $plain := dict
  "HOME" "/tmp"
  "TALLYWORKS_INSTALLATION_ID" (printf "%s.%s" $.Release.Namespace $.Release.Name)
  "TALLYWORKS_DATA_DIR" "/data"
  "TALLYWORKS_PROBE_ADDRESS" "0.0.0.0:7422"
  "TALLYWORKS_PUBLIC_URL" $.Values.publicUrl
  "TALLYWORKS_ALLOWED_NETWORKS" (join "," $.Values.allowedNetworks)
  "TALLYWORKS_DRAIN_DELAY_S" $.Values.drain.delaySeconds
  "TALLYWORKS_DRAIN_S" $.Values.drain.seconds
  "OTEL_EXPORTER_OTLP_ENDPOINT" $.Values.monitoring.otlpEndpoint
}}
{{- range include "tallyworks.services" $ | fromJsonArray | rest }}
{{- $_ := set $plain (printf "TALLYWORKS_%s_ADDRESS" (upper .)) (printf "dns:///%s-%s.%s:7421" $.Release.Name . $domain) }}
{{- end }}
{{- if eq $name "gateway" }}
{{- $_ := set $plain "TALLYWORKS_HTTP_HOST" "0.0.0.0" }}
{{- else }}
{{- $_ := set $plain "TALLYWORKS_LISTEN_ADDRESS" "0.0.0.0:7421" }}
{{- end }}
{{- if $.Values.tls.secret }}
{{- $plain = merge $plain (dict
  "TALLYWORKS_TLS_CERTIFICATE" "/etc/tallyworks/tls.crt"
  "TALLYWORKS_TLS_KEY" "/etc/tallyworks/tls.key"
  "TALLYWORKS_TLS_AUTHORITY" "/etc/tallyworks/ca.crt"
  "TALLYWORKS_TLS_NAME" "tallyworks"
) }}
{{- end }}
{{- if eq $name "execution" }}
{{- $_ := set $plain "TALLYWORKS_HOLDS_REPOSITORIES" true }}
{{- end }}
{{- if eq $name "metering" }}
{{- $_ := set $plain "TALLYWORKS_METERING_DRAIN_S" $.Values.drain.seconds }}
{{- end }}
{{- if eq $name "broker" }}
{{- $boxes := $.Values.sandboxes }}
{{- $plain = merge $plain (dict
  "TALLYWORKS_SANDBOX" "kubernetes"
  "TALLYWORKS_REPLICA_ADDRESS" "$(POD_IP):7421"
  "TALLYWORKS_DEFAULT_IMAGE" $boxes.image
  "TALLYWORKS_KUBERNETES_NAMESPACE" (include "tallyworks.sandboxNamespace" $)
  "TALLYWORKS_KUBERNETES_CANARY_ADDRESS" "$(POD_IP):7423"
  "TALLYWORKS_KUBERNETES_RUNTIME_CLASS" $boxes.runtimeClass
  "TALLYWORKS_KUBERNETES_STORAGE_CLASS" $boxes.storageClass
  "TALLYWORKS_KUBERNETES_STORAGE_SIZE" $boxes.size
  "TALLYWORKS_KUBERNETES_PULL_SECRETS" (toJson $boxes.imagePullSecrets)
  "TALLYWORKS_KUBERNETES_NODE_SELECTOR" (toJson $boxes.nodeSelector)
  "TALLYWORKS_KUBERNETES_TOLERATIONS" (toJson $boxes.tolerations)
) }}
{{- end }}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
{{- range list "service-token" "previous-service-token" "master-key" "previous-master-key" }}
- {{ include "tallyworks.fromSecret" (list (printf "TALLYWORKS_%s" (upper . | replace "-" "_")) $secret .) }}
{{- end }}
{{- with $.Values.postgres.urlSecret }}
- {{ include "tallyworks.fromSecret" (list "TALLYWORKS_DATABASE_URL" . "url") }}
{{- else }}
- {{ include "tallyworks.fromSecret" (list "DATABASE_PASSWORD" $secret "database-password") }}
{{- $_ := set $plain "TALLYWORKS_DATABASE_URL" (printf "postgresql://tallyworks:$(DATABASE_PASSWORD)@%s-postgres.%s:5432/postgres" $.Release.Name $domain) }}
{{- end }}
{{- with $.Values.nats.urlSecret }}
- {{ include "tallyworks.fromSecret" (list "TALLYWORKS_NATS_URL" . "url") }}
{{- else }}
- {{ include "tallyworks.fromSecret" (list "NATS_PASSWORD" $secret "nats-password") }}
{{- $_ := set $plain "TALLYWORKS_NATS_URL" (printf "nats://tallyworks:$(NATS_PASSWORD)@%s-nats.%s:4222" $.Release.Name $domain) }}
{{- end }}
{{- range $variable, $value := mergeOverwrite $plain (include "tallyworks.service" . | fromJson).env }}
{{- if ne (toString $value) "" }}
- {name: {{ quote $variable }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
{{- end }}
{{- end }}
{{- end }}
