# A node turns ready and stays so, unless a test has lost it.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-boot}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
      - jq: {key: '.metadata.annotations["fleet.flotilla.dev/lost"] != "true"', operator: In, values: ["true"]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          conditions:
            - type: Ready
              status: "True"
              reason: KubeletReady
              message: the simulated kubelet is running
              lastHeartbeatTime: {{ Now | Quote }}
              lastTransitionTime: {{ Now | Quote }}
---
# One stage derives a pod's whole status from its images and metadata, on every change to the pod.
# It reuses the times already there, so a settled pod renders as it is and kwok sends nothing.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-run}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.deletionTimestamp == null
            and .status.phase != "Succeeded" and .status.phase != "Failed"
            and (.metadata.annotations["fleet.flotilla.dev/state"]
                 // ([.spec.containers[].image] | join(" ")) | contains("manual") | not)
          operator: In
          values: ["true"]
  steps:
    - patch:
        subresource: status
        template: |
          {{ $pod := . }}
          {{ $now := Now }}
          {{ $since := or .status.startTime $now | Quote }}
          {{ $forced := get (or .metadata.annotations dict) "fleet.flotilla.dev/state" }}
          {{ $held := hasKey (or .metadata.labels dict) "fleet.flotilla.dev/held" }}
          {{ $initialized := true }}
          {{ $pulled := true }}
          {{ $unready := list }}
          {{ $batch := has .spec.restartPolicy (list "Never" "OnFailure") }}
          {{ $active := false }}
          {{ $failed := false }}
          # A precondition: a status worked out from an older pod must not land on a newer one.
          metadata:
            resourceVersion: {{ .metadata.resourceVersion | Quote }}
          status:
            startTime: {{ $since }}
            {{ if not .status.podIP }}
            podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace | Quote }}
            {{ end }}

            {{ range $init := list true false }}
            {{ $field := ternary "initContainerStatuses" "containerStatuses" $init }}
            {{ with index $pod.spec (ternary "initContainers" "containers" $init) }}
            {{ $field }}:
              {{ range $container := . }}
              {{ $before := dict }}
              {{ range index $pod.status $field }}{{ if eq .name $container.name }}{{ $before = . }}{{ end }}{{ end }}

              {{ $state := ternary "held" "ready" (and $held (not $init)) }}
              {{ range list "held" "oomkilled" "crashing" "missing" }}
                {{ if contains . $container.image }}{{ $state = . }}{{ end }}
              {{ end }}
              {{ if $forced }}{{ $state = ternary "ready" $forced $init }}{{ end }}
              {{ if not $initialized }}{{ $state = "queued" }}{{ end }}

              {{ $runsOnce := and $init (ne (or .restartPolicy "") "Always") }}
              {{ $exits := or $runsOnce (and $batch (not $init)) }}
              {{ $finished := and $exits (eq $state "ready") }}
              {{ $running := and (has $state (list "ready" "held")) (not $finished) }}
              {{ $crashed := has $state (list "crashing" "oomkilled") }}
              {{ $cause := ternary "reason: OOMKilled, exitCode: 137" "reason: Error, exitCode: 1, message: 'fatal: simulated crash'" (eq $state "oomkilled") }}
              {{ $crash := printf "{%s, startedAt: %s, finishedAt: %s}" $cause $since $since }}
              {{ $died := and $batch $exits $crashed }}
              {{ if $died }}{{ $failed = true }}{{ end }}
              {{ if and $exits (not $finished) (not $died) (ne $state "queued") }}{{ $active = true }}{{ end }}
              {{ if and $init (not $finished) (or $runsOnce (not $running)) }}{{ $initialized = false }}{{ end }}
              {{ if eq $state "missing" }}{{ $pulled = false }}{{ end }}
              {{ if and (or (ne $state "ready") $finished) (not $runsOnce) }}{{ $unready = append $unready .name }}{{ end }}
              - name: {{ .name | Quote }}
                image: {{ .image | Quote }}
                ready: {{ and (eq $state "ready") (or $init (not $finished)) }}
                started: {{ $running }}
                restartCount: {{ ternary 3 (or $before.restartCount 0) (and $crashed (not $died)) }}
                state:
                  {{ if $finished }}
                  terminated: {reason: Completed, exitCode: 0, startedAt: {{ $since }}, finishedAt: {{ $since }}}
                  {{ else if $running }}
                  running: {startedAt: {{ $since }}}
                  {{ else if $died }}
                  terminated: {{ $crash }}
                  {{ else if $crashed }}
                  waiting:
                    reason: CrashLoopBackOff
                    message: {{ printf "back-off 40s restarting failed container=%s pod=%s_%s(%s)" .name $pod.metadata.name $pod.metadata.namespace $pod.metadata.uid | Quote }}
                  {{ else if eq $state "missing" }}
                  waiting:
                    reason: ImagePullBackOff
                    message: {{ printf "Back-off pulling image %q: ErrImagePull: failed to resolve reference %q: not found" .image .image | Quote }}
                  {{ else }}
                  waiting: {reason: PodInitializing}
                  {{ end }}
                {{ if and $crashed (not $died) }}
                lastState:
                  terminated: {{ $crash }}
                {{ end }}
              {{ end }}
            {{ end }}
            {{ end }}

            {{ if and $batch (not $active) (or $initialized $failed) }}
            phase: {{ ternary "Failed" "Succeeded" $failed }}
            {{ else }}
            phase: {{ ternary "Running" "Pending" (or (and $initialized $pulled) (eq .status.phase "Running")) }}
            {{ end }}
            conditions:
              {{ range $type := list "Initialized" "ContainersReady" "Ready" }}
              {{ $met := ternary $initialized (empty $unready) (eq $type "Initialized") }}
              {{ $status := ternary "True" "False" $met }}
              {{ $changed := $now }}
              {{ range $pod.status.conditions }}
                {{ if and (eq .type $type) (eq .status $status) }}{{ $changed = or .lastTransitionTime $now }}{{ end }}
              {{ end }}
              - type: {{ $type }}
                status: {{ $status | Quote }}
                lastTransitionTime: {{ $changed | Quote }}
                {{ if $met }}
                reason: ""
                message: ""
                {{ else if eq $type "Initialized" }}
                reason: ContainersNotInitialized
                message: an init container has not finished
                {{ else }}
                reason: ContainersNotReady
                message: {{ printf "containers with unready status: %v" $unready | Quote }}
                {{ end }}
              {{ end }}
---
# kwok deletes by name. Skipping pods whose grace is already zero keeps it from deleting twice, and so from
# hitting a StatefulSet's replacement.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stop}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq:
          key: >-
            (.metadata.deletionGracePeriodSeconds // 0) > 0
            and .metadata.annotations["fleet.flotilla.dev/linger"] != "true"
          operator: In
          values: ["true"]
  steps:
    - delete: true
---
# Like a real provisioner, this only makes the volume. kube-controller-manager asks for it and binds it.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: volume-provision}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolumeClaim}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.annotations["volume.kubernetes.io/storage-provisioner"] == "volumes.fleet.flotilla.dev"
            and .spec.volumeName == null and .metadata.deletionTimestamp == null
          operator: In
          values: ["true"]
  steps:
    - apply:
        template: |
          apiVersion: v1
          kind: PersistentVolume
          metadata:
            name: pvc-{{ .metadata.uid }}
            annotations: {pv.kubernetes.io/provisioned-by: volumes.fleet.flotilla.dev}
          spec:
            csi: {driver: volumes.fleet.flotilla.dev, volumeHandle: {{ .metadata.uid | Quote }}}
            claimRef: {{ pick .metadata "namespace" "name" "uid" | toJson }}
            capacity: {storage: {{ .spec.resources.requests.storage | Quote }}}
            accessModes: {{ toJson .spec.accessModes }}
            volumeMode: {{ .spec.volumeMode }}
            storageClassName: {{ .spec.storageClassName | Quote }}
            persistentVolumeReclaimPolicy: Delete
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: volume-reclaim}
spec:
  resourceRef: {apiGroup: v1, kind: PersistentVolume}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .spec.csi.driver == "volumes.fleet.flotilla.dev" and .spec.persistentVolumeReclaimPolicy == "Delete"
            and .status.phase == "Released" and .metadata.deletionTimestamp == null
          operator: In
          values: ["true"]
  steps:
    - delete: true
