# It needs no role: every account may read the cluster's public keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-accounts
data:
  accounts: |
    # For commands that are run in the service's own pod.
    {{ .Release.Namespace }}/{{ .Release.Name }} launcher *
    {{- range $namespace := default (list .Release.Namespace) .Values.namespaces }}
    {{- range $.Values.engineAccounts }}
    {{ $namespace }}/{{ . }} engine {{ $namespace }}
    {{- end }}
    {{- end }}
    {{- range .Values.accounts }}
    {{- if not (regexMatch `^\S+/\S+ +\S+ +\S+$` .) }}
    {{- fail (printf "each of accounts has three words, unlike %q. With --set, write a comma as \\," .) }}
    {{- end }}
    {{ . }}
    {{- end }}
{{- range include "launchlink.namespaces" . | splitList " " }}
---
# The variables by which a pod reaches the service.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ quote . }}
data:
  LAUNCHLINK_ADDRESS: {{ include "launchlink.host" $ }}:7070
  LAUNCHLINK_TOKEN_FILE: /var/run/launchlink/token
  LAUNCHLINK_TLS_CA: /var/run/launchlink/ca.crt
{{- end }}
