{{- define "launchlink.selector" -}}
app.kubernetes.io/name: launchlink
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "launchlink.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "launchlink.namespaces" -}}
{{ prepend .Values.namespaces .Release.Namespace | uniq | join " " }}
{{- end }}
