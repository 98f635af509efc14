apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla-agent
  namespace: flotilla-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-agent
rules:
  # The kinds that workloads render.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services, configmaps, secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ate.dev]
    resources: [workerpools]
    verbs: [get, list, watch, create, patch, delete]
  # Namespaces are created when missing, and never changed or deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create]
  # What the agent reads to report status.
  - apiGroups: [""]
    resources: [pods, events, nodes]
    verbs: [list, watch]
  # What it reads for autoscaled workloads.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # A removal also deletes pods whose controller was deleted without them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-agent}
subjects:
  - {kind: ServiceAccount, name: flotilla-agent, namespace: flotilla-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-agent
  namespace: flotilla-agent
rules:
  - apiGroups: [flotilla.dev]
    resources: [appliedbundles]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [flotilla.dev]
    resources: [appliedbundles/status]
    verbs: [patch]
  # The agent's token for the hub, and its copies of propagated Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [update]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-agent
  namespace: flotilla-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-agent}
subjects:
  - {kind: ServiceAccount, name: flotilla-agent, namespace: flotilla-agent}
