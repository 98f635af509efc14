apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds/flotilla.dev_appliedbundles.yaml
  - rbac.yaml
  - deployment.yaml
