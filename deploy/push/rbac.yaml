apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla-hub
  namespace: flotilla-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-push
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-agent}
subjects:
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-push
  namespace: flotilla-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-agent}
subjects:
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-push-token
  namespace: flotilla-agent
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [flotilla-hub]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-push-token
  namespace: flotilla-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-push-token}
subjects:
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-agent}
