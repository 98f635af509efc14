# The hub's account on a spoke in push mode. It needs all of ../spoke except the Deployment.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
