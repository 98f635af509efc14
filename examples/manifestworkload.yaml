# Plain Kubernetes objects, as "kubectl flotilla wrap" prints them for a Helm chart. The Deployment's replicas
# are divided among the clusters, and each cluster that runs some of them gets the other objects too.
apiVersion: flotilla.dev/v1alpha1
kind: ManifestWorkload
metadata:
  name: shop
spec:
  replicas: 6
  divide: deployment.apps/shop
  objects:
    serviceaccount/shop:
      apiVersion: v1
      kind: ServiceAccount
      metadata: {name: shop}
    deployment.apps/shop:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop}
      spec:
        selector:
          matchLabels: {app: shop}
        template:
          metadata:
            labels: {app: shop}
          spec:
            serviceAccountName: shop
            containers:
              - name: shop
                image: example.com/shop:1
    service/shop:
      apiVersion: v1
      kind: Service
      metadata: {name: shop}
      spec:
        selector: {app: shop}
        ports:
          - {port: 80, targetPort: 8080}
    poddisruptionbudget.policy/shop:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: shop}
      spec:
        maxUnavailable: 1
        selector:
          matchLabels: {app: shop}
