{{- range $name := .Values.restoring | ternary (list "execution") (include "tallyworks.services" . | fromJsonArray) }}
{{- $this := list $ $name }}
{{- $service := include "tallyworks.service" $this | fromJson }}
{{- if $.Values.restoring }}
{{- $_ := mergeOverwrite $service (dict "replicas" 1 "maxReplicas" 1) }}
{{- end }}
{{- $labels := include "tallyworks.labels" $this }}
{{- $scales := gt (int $service.maxReplicas) (int $service.replicas) }}
{{- $several := or $scales (gt (int $service.replicas) 1) }}
{{- $alone := and (eq $name "execution") (ne $.Values.data.accessMode "ReadWriteMany") }}
{{- $port := eq $name "gateway" | ternary 7420 7421 }}
{{- if and $alone $several }}
{{- fail "Several execution replicas must share one folder, or kept repositories and checkpoints are lost. Set data.accessMode to ReadWriteMany, with a storage class that offers it." }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "tallyworks.metadata" $this }}
spec:
  {{- if not $scales }}
  replicas: {{ $service.replicas }}
  {{- end }}
  {{- if $alone }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- if eq $name "broker" }}
      serviceAccountName: {{ $.Release.Name }}-broker
      {{- end }}
      automountServiceAccountToken: {{ eq $name "broker" }}
      # A release named tallyworks would get variables that look like its own settings.
      enableServiceLinks: false
      # Calls drain first, and then the work whose callers have left.
      terminationGracePeriodSeconds: {{ add $.Values.drain.delaySeconds (mul 2 $.Values.drain.seconds) 15 }}
      imagePullSecrets: {{ include "tallyworks.pullSecrets" $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $service.nodeSelector }}
      tolerations: {{ toJson $service.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $labels }}
      securityContext: {{- include "tallyworks.podSecurity" 10001 | nindent 8 }}
      containers:
        - name: {{ $name }}
          image: {{ required "Set `image`. None is published: build deploy/Dockerfile and push it." $.Values.image | quote }}
          env: {{- include "tallyworks.environment" $this | trim | nindent 12 }}
          envFrom: [{{ range $service.envSecrets }}{secretRef: {name: {{ quote . }}}}, {{ end }}]
          ports:
            - {name: main, containerPort: {{ $port }}}
            - {name: probes, containerPort: 7422}
          {{- if $.Values.restoring }}
          args: [sleep, infinity]
          {{- else }}
          args: [python, -m, tallyworks.{{ $name }}]
          startupProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- end }}
          resources: {{ toJson $service.resources }}
          securityContext: {{ include "tallyworks.containerSecurity" $ }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.tls.secret }}
            - {name: tls, mountPath: /etc/tallyworks, readOnly: true}
            {{- end }}
            {{- range $service.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range $service.volumes }}
        - {{ toJson . }}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- with $.Values.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if eq $name "execution" }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ include "tallyworks.dataClaim" $ }}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{ include "tallyworks.metadata" $this }}
spec:
  {{- if ne $name "gateway" }}
  # Behind one address, a gRPC connection would stick to one pod.
  clusterIP: None
  {{- end }}
  selector: {{ $labels }}
  ports:
    - {name: main, port: {{ $port }}}
{{- if $several }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "tallyworks.metadata" $this }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ $labels }}
{{- end }}
{{- if $scales }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ include "tallyworks.metadata" $this }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-{{ $name }}}
  minReplicas: {{ $service.replicas }}
  maxReplicas: {{ $service.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $service.targetCpu }}}}
{{- end }}
{{- end }}
