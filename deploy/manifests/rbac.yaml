# A spoke's opt-in to ManifestWorkloads. They are applied by impersonating
# system:serviceaccount:flotilla-appliers:<workload namespace>. No such account needs to exist.
apiVersion: v1
kind: Namespace
metadata:
  name: flotilla-appliers
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-manifests
  namespace: flotilla-appliers
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
---
# The second subject is the hub's account in push mode.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-manifests
  namespace: flotilla-appliers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-manifests}
subjects:
  - {kind: ServiceAccount, name: flotilla-agent, namespace: flotilla-agent}
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-agent}
---
# One RoleBinding in each workload namespace makes its applier the admin there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-manifests
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [flotilla-applier]
    verbs: [create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [admin]
    verbs: [bind]
  # To tell whether a pending claim is only waiting for its first pod (WaitForFirstConsumer).
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-manifests
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-manifests}
subjects:
  - {kind: ServiceAccount, name: flotilla-agent, namespace: flotilla-agent}
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-agent}
