{{- $etcd := .Values.etcd }}
{{- if and (gt (int .Values.replicas) 1) (not $etcd.url) }}
{{- fail "more than one replica needs etcd.url, since SQLite has one writer" }}
{{- end }}
{{- if and $etcd.url (not $etcd.secret) (not $etcd.plaintext) }}
{{- fail "etcd.url needs etcd.secret, or etcd.plaintext in a service mesh" }}
{{- end }}
{{- $capacity := int .Values.capacity }}
{{- if or (lt $capacity 1) (ne (float64 $capacity) (float64 .Values.capacity)) }}
{{- fail "capacity is a whole number of MiB, such as 2048" }}
{{- end }}
{{- $sizes := dict "resources.limits.memory" (dig "limits" "memory" "" (default dict .Values.resources)) }}
{{- if not $etcd.url }}{{ $_ := set $sizes "storage.size" .Values.storage.size }}{{ end }}
{{- range $key, $size := $sizes }}
{{- if and (gt $capacity 1024) (regexMatch `^\d+Gi$` (toString $size)) (lt (mul 512 (trimSuffix "Gi" (toString $size))) $capacity) }}
{{- fail (printf "%s must be twice the capacity of %d MiB" $key $capacity) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ if $etcd.url }}RollingUpdate{{ else }}Recreate{{ end }}
  selector:
    matchLabels: {{- include "launchlink.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "launchlink.selector" . | nindent 8 }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "launchlink.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: launchlink
          image: {{ required "set image to the one that you built from deploy/Dockerfile" .Values.image | quote }}
          args:
            - --listen=0.0.0.0:7070
            - --metrics=0.0.0.0:9090
            - --tls-cert=/etc/launchlink/tls/tls.crt
            - --tls-key=/etc/launchlink/tls/tls.key
            - --accounts=/etc/launchlink/accounts/accounts
            - --kubernetes=/etc/launchlink/kubernetes
            - {{ printf "--store=%s" (default "/var/lib/launchlink/store.db" $etcd.url) | quote }}
            - --capacity={{ $capacity }}
            {{- if $etcd.secret }}
            - --etcd-ca=/etc/launchlink/etcd/ca.crt
            - --etcd-cert=/etc/launchlink/etcd/tls.crt
            - --etcd-key=/etc/launchlink/etcd/tls.key
            {{- else if $etcd.url }}
            - --etcd-plaintext
            {{- end }}
          # For `kubectl exec ... -- launchlink list` and the like.
          envFrom:
            - configMapRef: {name: {{ .Release.Name }}}
          env:
            - {name: LAUNCHLINK_ADDRESS, value: "localhost:7070"}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: metrics, containerPort: 9090}
          # There is no liveness probe, since a restart would not bring etcd back.
          readinessProbe:
            {{- if $etcd.url }}
            httpGet: {path: /healthz, port: metrics}
            {{- else }}
            # The only replica stays in the Service even if its disk is full, since reads go on.
            tcpSocket: {port: metrics}
            {{- end }}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/launchlink}
            - {name: client, mountPath: /var/run/launchlink}
            - {name: tls, mountPath: /etc/launchlink/tls}
            - {name: accounts, mountPath: /etc/launchlink/accounts}
            - {name: kubernetes, mountPath: /etc/launchlink/kubernetes}
            {{- if $etcd.secret }}
            - {name: etcd, mountPath: /etc/launchlink/etcd}
            {{- end }}
      volumes:
        - name: state
          {{- if $etcd.url }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ .Release.Name }}}
          {{- end }}
        - name: client
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: launchlink}
              - configMap: {name: {{ .Release.Name }}-ca}
        - name: tls
          secret: {secretName: {{ .Release.Name }}-tls}
        - name: accounts
          configMap: {name: {{ .Release.Name }}-accounts}
        - name: kubernetes
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- if $etcd.secret }}
        - name: etcd
          secret: {secretName: {{ quote $etcd.secret }}}
        {{- end }}
