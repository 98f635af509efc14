# Four workers, in region eu only. With ateomImage they also run where substrate isn't installed.
# With workerImage, as in substrate's current manifests, they go only to clusters that run substrate.
apiVersion: flotilla.dev/v1alpha1
kind: WorkerPool
metadata:
  name: sandboxes
spec:
  ateomImage: example.com/ateom:1
  replicas: 4
  template:
    resources:
      requests: {cpu: 100m, memory: 256Mi}
  placement:
    clusterSelector:
      matchLabels: {region: eu}
