# One pod on every cluster. Its ConfigMap is propagated with it, and region us pulls from its own registry.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-settings
  labels:
    flotilla.dev/propagate: "true"
data:
  GREETING: hello
---
apiVersion: flotilla.dev/v1alpha1
kind: PodSpecWorkload
metadata:
  name: web
spec:
  replicas: 1
  podSpec:
    containers:
      - name: web
        image: example.com/web:1
        ports:
          - {name: http, containerPort: 8080}
        envFrom:
          - configMapRef: {name: web-settings}
  placement:
    strategy: Duplicated
  overrides:
    - clusterSelector:
        matchLabels: {region: us}
      patch:
        podSpec:
          containers:
            - {name: web, image: us.example.com/web:1}
