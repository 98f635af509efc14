# A spoke's opt-in to "kubectl flotilla logs", "events" and "pods". It needs ../spoke.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-logs
rules:
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get]
  # To prove that a pod belongs to a workload's Deployment or CronJob.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
# The second subject is the hub's account in push mode.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-logs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-logs}
subjects:
  - {kind: ServiceAccount, name: flotilla-agent, namespace: flotilla-agent}
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-agent}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: flotilla-logs
  namespace: flotilla-agent
data:
  enabled: "true"
