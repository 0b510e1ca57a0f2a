{{- /* Helm applies what it can before it fails, so whatever would do harm is refused here, before anything changes. */}}
{{- $namespace := .Release.Namespace }}
{{- $moving := "To move, back up, install a new release and restore there." }}

{{- if not (regexMatch "^[a-z][a-z0-9-]{0,39}$" .Release.Name) }}
{{- fail "A release's name starts with a letter, and has at most 40 letters, digits and hyphens." }}
{{- end }}
{{- if gt (len (include "tallyworks.sandboxNamespace" .)) 63 }}
{{- fail "The name of the sandboxes' namespace is too long. Set sandboxes.namespace." }}
{{- end }}
{{- range include "tallyworks.services" . | fromJsonArray }}
{{- if hasKey (include "tallyworks.service" (list $ .) | fromJson).env "TALLYWORKS_LOCAL" }}
{{- fail "TALLYWORKS_LOCAL would open the pods' files and network to users. Use allowedNetworks." }}
{{- end }}
{{- end }}

{{- with lookup "v1" "PersistentVolumeClaim" $namespace (include "tallyworks.dataClaim" .) }}
{{- if not (has $.Values.data.accessMode .spec.accessModes) }}
{{- fail (printf "The claim %s is not %s, as data.accessMode says, and cannot become so. %s" .metadata.name $.Values.data.accessMode $moving) }}
{{- end }}
{{- end }}

{{- range $name := list "postgres" "nats" }}
{{- $server := get $.Values $name }}
{{- with lookup "apps/v1" "StatefulSet" $namespace (printf "%s-%s" $.Release.Name $name) }}
{{- $claim := (first .spec.volumeClaimTemplates).spec }}
{{- if and $server.urlSecret (eq $name "postgres") }}
{{- fail (printf "postgres.urlSecret would leave the chart's own database behind. %s" $moving) }}
{{- end }}
{{- if and (not $server.urlSecret) (or (ne $claim.resources.requests.storage $server.size) (ne ($claim.storageClassName | default "") $server.storageClass)) }}
{{- fail (printf "%s.size and storageClass stay as installed, at %s. To grow the volume, edit the claim data-%s-0." $name $claim.resources.requests.storage .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}

{{- with lookup "apps/v1" "Deployment" $namespace (printf "%s-execution" .Release.Name) }}
{{- $pod := .spec.template.spec }}
{{- range $pod.volumes }}
{{- if and (eq .name "data") (ne .persistentVolumeClaim.claimName (include "tallyworks.dataClaim" $)) }}
{{- fail (printf "The repositories are on the claim %s, which data.existingClaim would leave behind. %s" .persistentVolumeClaim.claimName $moving) }}
{{- end }}
{{- end }}
{{- range (first $pod.containers).env }}
{{- if and (eq .name "TALLYWORKS_DATABASE_URL") .valueFrom (not $.Values.postgres.urlSecret) }}
{{- fail "Without postgres.urlSecret, the services would move to an empty database. Give your values again." }}
{{- end }}
{{- if eq .name "TALLYWORKS_MASTER_KEY" }}
{{- $key := lookup "v1" "Secret" $namespace .valueFrom.secretKeyRef.name | dig "data" "master-key" "" }}
{{- $next := lookup "v1" "Secret" $namespace (include "tallyworks.secret" $) | dig "data" dict }}
{{- if and $key (not (has $key (values $next))) }}
{{- fail (printf "The Secret %s lacks the master key of %s, and would not open the stored keys." (include "tallyworks.secret" $) .valueFrom.secretKeyRef.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
