# Three exec nodes for a YTsaurus cluster that runs elsewhere.
apiVersion: flotilla.dev/v1alpha1
kind: RemoteYtsaurus
metadata:
  name: main
spec:
  primaryMaster:
    cellTag: 1
    hostAddresses: [ms-0.masters.yt.example.com]
---
apiVersion: flotilla.dev/v1alpha1
kind: RemoteExecNodes
metadata:
  name: compute
spec:
  remoteClusterSpec: {name: main}
  coreImage: example.com/ytsaurus:25.2
  instanceCount: 3
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  locations:
    - {locationType: ChunkCache, path: /yt/data/chunk-cache}
    - {locationType: Slots, path: /yt/data/slots}
  volumes:
    - {name: data, emptyDir: {sizeLimit: 20Gi}}
  volumeMounts:
    - {name: data, mountPath: /yt/data}
