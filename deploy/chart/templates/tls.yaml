{{- $secret := printf "%s-tls" .Release.Name }}
{{- $hosts := list (include "launchlink.host" .) "localhost" }}
{{- $ca := "" }}
{{- if .Values.certManager.issuerRef }}
{{- $ca = required "certManager.ca must have the issuer's certificate" .Values.certManager.ca }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}
spec:
  secretName: {{ $secret }}
  dnsNames: {{ toJson $hosts }}
  issuerRef: {{ toJson .Values.certManager.issuerRef }}
{{- else }}
{{- /* An upgrade keeps the authority, since running engines trust it. */}}
{{- $files := (lookup "v1" "Secret" .Release.Namespace $secret).data }}
{{- if not $files }}
{{- $authority := genCA "launchlink" 3650 }}
{{- $own := genSignedCert "launchlink" nil $hosts 3650 $authority }}
{{- $files = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
{{- $ca = get $files "ca.crt" | b64dec }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
type: kubernetes.io/tls
data: {{ toJson $files }}
{{- end }}
{{- range include "launchlink.namespaces" . | splitList " " }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-ca
  namespace: {{ quote . }}
data:
  ca.crt: {{ quote $ca }}
{{- end }}
