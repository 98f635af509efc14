# Watches every pod and Service of its namespace, on every cluster.
apiVersion: flotilla.dev/v1alpha1
kind: ResourceBundleState
metadata:
  name: everything
spec:
  selector: {}
