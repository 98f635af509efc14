# In the demo, an image with "missing" in its name fails to pull. Only us-1 gets such an image.
apiVersion: flotilla.dev/v1alpha1
kind: Runner
metadata:
  name: broken
spec:
  image: example.com/runner:1
  replicas: 3
  overrides:
    - clusterNames: [us-1]
      patch: {image: example.com/missing:1}
