apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla-hub
  namespace: flotilla-system
  labels:
    app.kubernetes.io/name: flotilla-hub
    app.kubernetes.io/part-of: flotilla
spec:
  # No replicas, so that applying this again keeps a standby added with kubectl scale.
  selector:
    matchLabels:
      app.kubernetes.io/name: flotilla-hub
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flotilla-hub
        app.kubernetes.io/part-of: flotilla
    spec:
      serviceAccountName: flotilla-hub
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        # The image names the user. OpenShift assigns its own, and refuses a pod that names one.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: flotilla-hub
          image: ghcr.io/flotilla-fleet/flotilla:dev
          imagePullPolicy: IfNotPresent
          command: [/flotilla-hub]
          args: [--leader-elect=true, "--metrics-address=:8080"]
          env:
            # The default of --sidecar-image. Keep it equal to the image above.
            - name: FLOTILLA_IMAGE
              value: ghcr.io/flotilla-fleet/flotilla:dev
            # Go then collects garbage more often near the limit, where it would be killed.
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: health, containerPort: 8081, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
