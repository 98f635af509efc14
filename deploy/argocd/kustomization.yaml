# List this under "components" in the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: argocd-cm
    behavior: merge
    options: {disableNameSuffixHash: true}
    files:
      # generated for each kind that users apply: resource.customizations.health.flotilla.dev_{kind}=health.lua
      - resource.customizations.health.flotilla.dev_FleetAutoscaler=health.lua
      - resource.customizations.health.flotilla.dev_ManifestWorkload=health.lua
      - resource.customizations.health.flotilla.dev_PodSpecWorkload=health.lua
      - resource.customizations.health.flotilla.dev_RemoteCluster=health.lua
      - resource.customizations.health.flotilla.dev_RemoteExecNodes=health.lua
      - resource.customizations.health.flotilla.dev_RemoteYtsaurus=health.lua
      - resource.customizations.health.flotilla.dev_ResourceBundleState=health.lua
      - resource.customizations.health.flotilla.dev_Runner=health.lua
      - resource.customizations.health.flotilla.dev_WorkerPool=health.lua
      # end generated
