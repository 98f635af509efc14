# Heartbeats get a share of the API server to themselves. By default they would queue with every other
# ServiceAccount's requests, and a busy hub would make healthy clusters Silent.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: flotilla-heartbeats
spec:
  type: Limited
  limited:
    # About 4% of the server, beside Kubernetes' default levels.
    nominalConcurrencyShares: 10
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: flotilla-heartbeats
spec:
  priorityLevelConfiguration:
    name: flotilla-heartbeats
  # After Kubernetes' schemas for its own components, and before service-accounts, which has 9000.
  matchingPrecedence: 1000
  distinguisherMethod:
    type: ByUser
  rules:
    # A FlowSchema can't match a prefix of namespaces, so this matches any ServiceAccount that patches a Lease.
    # Few others do: leader election uses update. Each user is queued separately.
    - subjects:
        - {kind: Group, group: {name: "system:serviceaccounts"}}
      resourceRules:
        - {verbs: [patch], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: ["*"]}
    # The hub's leader election. Its reads of a late heartbeat aren't included: they must wait as the
    # agents' reports do, so that the hub notices the load and holds back failover.
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {namespace: flotilla-system, name: flotilla-hub}}
      resourceRules:
        - {verbs: [get, update], apiGroups: [coordination.k8s.io], resources: [leases], namespaces: [flotilla-system]}
