# The hub deletes each PodQuery within a minute. A finalizer would let a tenant keep any number of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: flotilla-queries
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [flotilla.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [podqueries]
  validations:
    - message: a PodQuery may have no finalizer
      reason: Forbidden
      expression: "!has(object.metadata.finalizers)"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: flotilla-queries
spec:
  policyName: flotilla-queries
  validationActions: [Deny]
