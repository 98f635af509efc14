# A pod in a cluster's namespace could mount every Secret that is propagated to that cluster, or run
# as its agent. A policy also covers the namespaces that exist already, which the hub may not change.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flotilla-cluster-namespaces
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        app.kubernetes.io/managed-by: flotilla
      matchExpressions:
        - {key: flotilla.dev/cluster, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [pods]
  validations:
    # Like the hub, this takes a namespace for a cluster's only if its name and its labels agree.
    - message: no pod may run in a cluster's namespace, which holds the Secrets that Flotilla sends to that cluster
      reason: Forbidden
      expression: request.namespace != 'flotilla-cluster-' + namespaceObject.metadata.labels['flotilla.dev/cluster']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: flotilla-cluster-namespaces
spec:
  policyName: flotilla-cluster-namespaces
  validationActions: [Deny]
