# Eight CI runners. eu-1 has twice the weight of the others, so the shares are 4, 2 and 2.
apiVersion: flotilla.dev/v1alpha1
kind: Runner
metadata:
  name: ci
spec:
  image: example.com/runner:1
  replicas: 8
  placement:
    preferences:
      - {clusterNames: [eu-1], weight: 2}
