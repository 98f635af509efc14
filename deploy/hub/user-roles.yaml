# Whoever has Kubernetes' view, edit or admin role gets these too. Bound in one namespace, they
# reach no RemoteCluster and no Bundle.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [flotilla.dev]
    resources:
      - bundles
      - fleetautoscalers
      - remoteclusters
      - remoteytsaurus
      - resourcebundlestates
      - usagereports
      # generated for each workload: {plural}
      - manifestworkloads
      - podspecworkloads
      - remoteexecnodes
      - runners
      - workerpools
      # end generated
    verbs: [get, list, watch]
  - apiGroups: [flotilla.dev]
    resources:
      # generated for each workload: {plural}/scale
      - manifestworkloads/scale
      - podspecworkloads/scale
      - remoteexecnodes/scale
      - runners/scale
      - workerpools/scale
      # end generated
    verbs: [get]
---
# No Bundles, RemoteClusters or statuses: writing those would get around the hub's checks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [flotilla.dev]
    resources:
      - fleetautoscalers
      - remoteytsaurus
      - resourcebundlestates
      # generated for each workload except ManifestWorkload: {plural}
      - podspecworkloads
      - remoteexecnodes
      - runners
      - workerpools
      # end generated
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [flotilla.dev]
    resources:
      # generated for each workload: {plural}/scale
      - manifestworkloads/scale
      - podspecworkloads/scale
      - remoteexecnodes/scale
      - runners/scale
      - workerpools/scale
      # end generated
    verbs: [get, update, patch]
  # Logs, events and pods.
  - apiGroups: [flotilla.dev]
    resources: [podqueries]
    verbs: [get, list, watch, create, delete]
---
# A ManifestWorkload is applied with the rights of the namespace's admin on each spoke. If edit
# could write one, that would be a privilege escalation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [flotilla.dev]
    resources: [manifestworkloads]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# For a ClusterRoleBinding: it shows tenants the clusters and their labels, and no one's spec. A cluster's status
# has the names of orphans, of pending removals, and of a few pods that a drain leaves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-view-clusters
rules:
  - apiGroups: [flotilla.dev]
    resources: [remoteclusters]
    verbs: [get, list, watch]
