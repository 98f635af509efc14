version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - forbidigo
    - forcetypeassert
    - gocheckcompilerdirectives
    - gocritic
    - gocyclo
    - godox
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        real-api-servers:
          deny:
            - pkg: sigs.k8s.io/controller-runtime/pkg/client/fake
              desc: test against a real API server from test/fleet/controlplane
            - pkg: k8s.io/client-go/kubernetes/fake
              desc: test against a real API server from test/fleet/controlplane
        # The rest hold the layout in docs/architecture.md. A path that ends in $ matches no package below it.
        pure-packages-import-no-client:
          list-mode: lax
          files:
            - "**/internal/engine/**"
            - "**/internal/kinds/**"
            - "**/internal/protocol/**"
            - "**/hub/internal/status/**"
            - "**/spoke/internal/health/**"
            - "**/spoke/internal/inspect/**"
            - "!$test"
          allow:
            - k8s.io/client-go/kubernetes/scheme$
            - github.com/flotilla-fleet/flotilla/hub/internal/status
            - github.com/flotilla-fleet/flotilla/spoke/internal/health
            - github.com/flotilla-fleet/flotilla/spoke/internal/inspect
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: &pure "a pure package takes values, not a client"}
            - {pkg: sigs.k8s.io/multicluster-runtime, desc: *pure}
            - {pkg: k8s.io/client-go, desc: *pure}
            - {pkg: net/http, desc: *pure}
            - {pkg: github.com/flotilla-fleet/flotilla/hub, desc: *pure}
            - {pkg: github.com/flotilla-fleet/flotilla/spoke, desc: *pure}
            - {pkg: github.com/flotilla-fleet/flotilla/internal/auth, desc: *pure}
            - {pkg: github.com/flotilla-fleet/flotilla/internal/cli, desc: *pure}
            - {pkg: github.com/flotilla-fleet/flotilla/internal/kube, desc: *pure}
            - {pkg: github.com/flotilla-fleet/flotilla/internal/view, desc: *pure}
        the-agent-neither-plans-nor-renders:
          files:
            - "**/spoke/**"
            - "**/internal/auth/**"
            - "**/internal/kube/**"
            - "**/internal/protocol/**"
            - "!$test"
          deny:
            - {pkg: github.com/flotilla-fleet/flotilla/internal/engine, desc: &hub-only "the agent links this code, and only the hub plans and renders"}
            - {pkg: github.com/flotilla-fleet/flotilla/internal/kinds, desc: *hub-only}
        the-hub-reaches-the-agent-through-embedded:
          list-mode: lax
          files: ["**/hub/**"]
          allow: [github.com/flotilla-fleet/flotilla/spoke/embedded$, github.com/flotilla-fleet/flotilla/spoke/agenttest$]
          deny:
            - {pkg: github.com/flotilla-fleet/flotilla/spoke, desc: use spoke/embedded}
        the-sidecar-stays-small:
          list-mode: strict
          files: ["**/internal/ytsidecar/**", "**/internal/protocol/sidecar/**", "!$test"]
          allow: [$gostd, github.com/flotilla-fleet/flotilla/internal/protocol/sidecar$]
        agenttest-is-for-tests:
          files: ["!$test"]
          deny:
            - {pkg: github.com/flotilla-fleet/flotilla/spoke/agenttest, desc: only the simulator may call into the agent}
        no-controller-imports-another:
          files: ["**/internal/controller/*/**"]
          deny:
            - {pkg: github.com/flotilla-fleet/flotilla/hub/internal/controller, desc: &shared move what both need out of the controllers}
            - {pkg: github.com/flotilla-fleet/flotilla/spoke/internal/controller, desc: *shared}
        connections-hold-no-application-state:
          files: ["**/spoke/internal/connection/**"]
          deny:
            - {pkg: github.com/flotilla-fleet/flotilla/spoke/internal/controller, desc: &state "package connection only dials, probes and reconnects"}
            - {pkg: github.com/flotilla-fleet/flotilla/spoke/internal/applier, desc: *state}
        views-know-no-terminal:
          files: ["**/internal/view/**"]
          deny:
            - {pkg: github.com/flotilla-fleet/flotilla/internal/cli, desc: &terminal "layout belongs in internal/cli/printing"}
            - {pkg: golang.org/x/term, desc: *terminal}
            - {pkg: text/tabwriter, desc: *terminal}
            - {pkg: github.com/spf13, desc: *terminal}
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - pattern: ^time\.Sleep$
          msg: wait for a condition instead
        - pattern: ^context\.TODO$
          msg: pass the caller's context
    gocyclo:
      min-complexity: 25
    modernize:
      # omitempty on a struct field is how controller-gen learns that it is optional.
      disable: [omitzero]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: file-length-limit
          arguments: [{max: 400}]
  exclusions:
    generated: strict
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flotilla-fleet/flotilla]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
