# The least that makes nodes and pods ready. Every pod runs at once, and nothing can steer it.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-boot}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          conditions: [{type: Ready, status: "True", lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }}}]
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-run}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: '.metadata.deletionTimestamp == null and .status.startTime == null', operator: In, values: ["true"]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          {{ $now := Now | Quote }}
          phase: Running
          startTime: {{ $now }}
          conditions: [{type: Ready, status: "True", lastTransitionTime: {{ $now }}}]
          containerStatuses:
            {{ range .spec.containers }}
            - {name: {{ .name | Quote }}, image: {{ .image | Quote }}, ready: true, started: true, restartCount: 0, state: {running: {startedAt: {{ $now }}}}}
            {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stop}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: '(.metadata.deletionGracePeriodSeconds // 0) > 0', operator: In, values: ["true"]}
  steps:
    - delete: true
