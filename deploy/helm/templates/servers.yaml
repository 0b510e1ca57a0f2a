{{- /* One PostgreSQL and one NATS, for a trial. */}}
{{- $secret := include "tallyworks.secret" . }}
{{- range $name, $port := dict "postgres" 5432 "nats" 4222 }}
{{- $server := get $.Values $name }}
{{- $this := list $ $name }}
{{- $labels := include "tallyworks.labels" $this }}
{{- if not $server.urlSecret }}
---
apiVersion: v1
kind: Service
metadata: {{ include "tallyworks.metadata" $this }}
spec:
  selector: {{ $labels }}
  ports:
    - {name: main, port: {{ $port }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "tallyworks.metadata" $this }}
spec:
  serviceName: {{ $.Release.Name }}-{{ $name }}
  replicas: 1
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ include "tallyworks.pullSecrets" $.Values.imagePullSecrets }}
      securityContext: {{- include "tallyworks.podSecurity" 999 | nindent 8 }}
      containers:
        - name: {{ $name }}
          image: {{ quote $server.image }}
          ports:
            - {name: main, containerPort: {{ $port }}}
          resources: {{ toJson $server.resources }}
          securityContext: {{ include "tallyworks.containerSecurity" $ }}
          {{- if eq $name "postgres" }}
          args: [postgres, --max_connections=400, --jit=off]
          env:
            - {name: PGDATA, value: /data/postgres}
            - {name: POSTGRES_USER, value: tallyworks}
            - {name: POSTGRES_DB, value: postgres}
            - {name: POSTGRES_INITDB_ARGS, value: --locale-provider=builtin --builtin-locale=C.UTF-8}
            - {{ include "tallyworks.fromSecret" (list "POSTGRES_PASSWORD" $secret "database-password") }}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=tallyworks, --dbname=postgres]
            periodSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /var/run/postgresql, subPath: run}
            # Parallel queries need more than the 64 MiB that a container has there.
            - {name: memory, mountPath: /dev/shm}
      volumes:
        - {name: memory, emptyDir: {medium: Memory, sizeLimit: 512Mi}}
        - {name: scratch, emptyDir: {}}
          {{- else }}
          command: [nats-server, --addr, 0.0.0.0, --jetstream, --store_dir, /data, --config, /etc/nats/nats.conf]
          env:
            - {{ include "tallyworks.fromSecret" (list "PASSWORD" $secret "nats-password") }}
            # NATS parses a variable's value, and would take a leading digit for a number.
            - {name: QUOTED_PASSWORD, value: '"$(PASSWORD)"'}
          readinessProbe:
            tcpSocket: {port: main}
            periodSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats}
      volumes:
        - {name: config, configMap: {name: {{ $.Release.Name }}-nats}}
          {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "tallyworks.claim" $server | nindent 8 }}
{{- end }}
{{- end }}
{{- if not .Values.nats.urlSecret }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ include "tallyworks.metadata" (list . "nats") }}
data:
  nats.conf: |
    authorization {
      user: tallyworks
      password: $QUOTED_PASSWORD
    }
{{- end }}
