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
