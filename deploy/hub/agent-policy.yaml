# RBAC grants an agent its RemoteCluster's whole status and its whole Lease. This policy limits
# the agent to its own fields, because the hub's Ready condition on each cluster counts towards the
# failover brake of the whole fleet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flotilla-agents
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [flotilla.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [remoteclusters/status]
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [leases]
        resourceNames: [flotilla-agent]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [serviceaccounts/token]
        resourceNames: [flotilla-agent]
  matchConditions:
    - name: agents
      expression: request.userInfo.username.startsWith('system:serviceaccount:flotilla-cluster-')
  validations:
    - message: an agent may not change the hub's part of a RemoteCluster's status
      reason: Forbidden
      expression: >-
        request.kind.kind != 'RemoteCluster' ||
        ['conditions', 'observedGeneration', 'pendingRemovals', 'pendingRemovalCount', 'claims', 'pushError', 'pushReason'].all(field,
          dyn(object).?status[?field] == dyn(oldObject).?status[?field])
    - message: an agent may not change its Lease's metadata
      reason: Forbidden
      expression: >-
        request.kind.kind != 'Lease' ||
        ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          dyn(object).metadata[?field] == dyn(oldObject).metadata[?field])
    # Kubernetes 1.34 and later put the ServiceAccount's UID in the request. An impersonated user has none.
    - message: this token is of a ServiceAccount that was deleted
      reason: Forbidden
      expression: >-
        request.kind.kind != 'TokenRequest' || !has(request.userInfo.uid) ||
        dyn(object).?metadata.?uid.orValue(request.userInfo.uid) == request.userInfo.uid
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: flotilla-agents
spec:
  policyName: flotilla-agents
  validationActions: [Deny]
