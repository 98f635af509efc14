apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla-hub
  namespace: flotilla-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-hub
rules:
  # Users' objects: the hub patches only finalizers, one label and status.
  - apiGroups: [flotilla.dev]
    resources:
      - remoteclusters
      - remoteytsaurus
      - resourcebundlestates
      # generated for each workload: {plural}
      - manifestworkloads
      - podspecworkloads
      - remoteexecnodes
      - runners
      - workerpools
      # end generated
    verbs: [get, list, watch, patch]
  - apiGroups: [flotilla.dev]
    resources:
      - fleetautoscalers/status
      - remoteclusters/status
      - remoteytsaurus/status
      - resourcebundlestates/status
      # generated for each workload: {plural}/status
      - manifestworkloads/status
      - podspecworkloads/status
      - remoteexecnodes/status
      - runners/status
      - workerpools/status
      # end generated
    verbs: [patch]
  - apiGroups: [flotilla.dev]
    resources: [bundles]
    verbs: [get, list, watch, create, update, patch, delete]
  # In push mode the hub also does what an agent does here.
  - apiGroups: [flotilla.dev]
    resources: [bundles/status, podqueries/status, usagereports/status]
    verbs: [patch]
  - apiGroups: [flotilla.dev]
    resources: [podqueries]
    verbs: [list, watch, create, delete]
  # Autoscaling. The hub reads HorizontalPodAutoscalers only to leave their targets alone.
  - apiGroups: [flotilla.dev]
    resources: [fleetautoscalers]
    verbs: [list, watch]
  - apiGroups: [flotilla.dev]
    resources: [usagereports]
    verbs: [list, watch, create]
  - apiGroups: [flotilla.dev]
    resources:
      # generated for each workload: {plural}/scale
      - manifestworkloads/scale
      - podspecworkloads/scale
      - remoteexecnodes/scale
      - runners/scale
      - workerpools/scale
      # end generated
    verbs: [patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # With --ocm it imports ManagedClusters and follows decisions. It writes nothing of OCM's.
  - apiGroups: [flotilla.dev]
    resources: [remoteclusters]
    verbs: [create]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters, placements, placementdecisions]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Before it requests a removal, the hub checks that the workload's CRD isn't being deleted.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - resourcebundlestates.flotilla.dev
      # generated for each workload: {plural}.flotilla.dev
      - manifestworkloads.flotilla.dev
      - podspecworkloads.flotilla.dev
      - remoteexecnodes.flotilla.dev
      - runners.flotilla.dev
      - workerpools.flotilla.dev
      # end generated
    verbs: [get]
  # Propagated ConfigMaps and Secrets. Secrets are written only in flotilla-system and in cluster namespaces.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  # A namespace and an identity for each cluster.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [flotilla-agent]
    verbs: [get, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [flotilla-agent-at-hub, flotilla-hub-secrets]
    verbs: [bind]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [flotilla-agent]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla-hub
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flotilla-hub}
subjects:
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-system}
---
# The hub binds this to itself in each cluster namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-hub-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
---
# The hub binds this to each agent in that agent's cluster namespace, and nowhere else.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla-agent-at-hub
rules:
  - apiGroups: [flotilla.dev]
    resources: [bundles, podqueries]
    verbs: [get, list, watch]
  - apiGroups: [flotilla.dev]
    resources: [bundles/status, podqueries/status]
    verbs: [patch]
  # The hub creates the report, so an agent can neither add reports nor change this one's metadata.
  - apiGroups: [flotilla.dev]
    resources: [usagereports/status]
    resourceNames: [flotilla-agent]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [flotilla-agent]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [flotilla-agent]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla-hub
  namespace: flotilla-system
rules:
  # The Secrets of the last good revision, for replicas that move while a later one rolls out.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
  # Renewing the tokens of clusters in push mode.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [update]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [flotilla-hub]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla-hub
  namespace: flotilla-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla-hub}
subjects:
  - {kind: ServiceAccount, name: flotilla-hub, namespace: flotilla-system}
