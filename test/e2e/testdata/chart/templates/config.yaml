apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations:
data:
  worker.conf: |
    log = "info"
    concurrency = {{ .Values.concurrency }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  token: {{ .Values.token | b64enc | quote }}
