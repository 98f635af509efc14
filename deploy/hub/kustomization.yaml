apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  # generated for each kind: crds/flotilla.dev_{plural}.yaml
  - crds/flotilla.dev_bundles.yaml
  - crds/flotilla.dev_fleetautoscalers.yaml
  - crds/flotilla.dev_manifestworkloads.yaml
  - crds/flotilla.dev_podqueries.yaml
  - crds/flotilla.dev_podspecworkloads.yaml
  - crds/flotilla.dev_remoteclusters.yaml
  - crds/flotilla.dev_remoteexecnodes.yaml
  - crds/flotilla.dev_remoteytsaurus.yaml
  - crds/flotilla.dev_resourcebundlestates.yaml
  - crds/flotilla.dev_runners.yaml
  - crds/flotilla.dev_usagereports.yaml
  - crds/flotilla.dev_workerpools.yaml
  # end generated
  - flowcontrol.yaml
  - rbac.yaml
  - user-roles.yaml
  - agent-policy.yaml
  - cluster-namespace-policy.yaml
  - query-policy.yaml
  - deployment.yaml
