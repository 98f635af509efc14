.DEFAULT_GOAL := help
# "make -j demo-down demo" must still run in that order.
.NOTPARALLEL:

# Static binaries, no need for a C compiler, and one build cache for every target but those with the race detector.
export CGO_ENABLED := 0

GOLANGCI_LINT := .cache/bin/golangci-lint
DEMO := .cache/bin/demo
OLDEST_KUBERNETES := 1.30.3
PACKAGES ?= ./...
TESTFLAGS ?=
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo dev)
IMAGE ?= ghcr.io/flotilla-fleet/flotilla:dev
ARCH ?= $(shell go env GOARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST ?= dist
STAMP = -s -X github.com/flotilla-fleet/flotilla/internal/version.stamped=$(VERSION)

# "go test", with a list of the skipped tests at the end. It leaves go vet to "make lint".
GO_TEST := go run ./tools/testreport -vet=off
# Packages start in the order given, so the longest go first.
TEST_PACKAGES = $(patsubst ./...,./test/e2e ./internal/cli/... ./hub/... ./test/... ./...,$(PACKAGES))
SLOW_PACKAGES = $(sort $(dir $(shell grep -rl --include '*_test.go' '^func TestSlow' ./*/)))
# Modules of their own, which ./... doesn't reach.
SDK_MODULE := test/ytsdk
UI_MODULE := test/ui
# Not beside its package.json, where ./... would find the Go files that some npm packages carry.
WEB_TOOLS := .cache/web
# Some tests read other projects' manifests and charts, which aren't part of this repository.
export FLOTILLA_UPSTREAM ?= $(realpath ../shared/upstream)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: $(DEMO) ## Start a hub and three spokes on this machine, and place examples/ on them
	@$(DEMO) up

.PHONY: demo-cut
demo-cut: $(DEMO) ## Cut one spoke's connection to the hub: CLUSTER=eu-1
	@$(DEMO) cut "$$CLUSTER"

.PHONY: demo-heal
demo-heal: $(DEMO) ## Restore that connection: CLUSTER=eu-1
	@$(DEMO) heal "$$CLUSTER"

.PHONY: demo-down
demo-down: $(DEMO) ## Stop the demo
	@$(DEMO) down

.PHONY: build
build: ## Build the hub, the agent, the sidecar and the kubectl plugin into bin/
	go build -o bin/ ./cmd/...

.PHONY: image
image: ## Build the image of the hub, the agent and the sidecar: IMAGE=example.com/flotilla:v1 ARCH=arm64
	GOOS=linux GOARCH=$(ARCH) go build -ldflags '$(STAMP)' -o .cache/image/$(ARCH)/ ./cmd/flotilla-hub ./cmd/flotilla-agent ./cmd/flotilla-yt-sidecar
	@# User 65532 must be able to run them, whatever the umask.
	@cp LICENSE .cache/image/$(ARCH)/ && chmod a+rX .cache/image/$(ARCH)/*
	docker build --platform linux/$(ARCH) --build-arg VERSION=$(VERSION) --tag $(IMAGE) --file Dockerfile .cache/image/$(ARCH)

.PHONY: dist
dist: ## Write release archives and their checksums to dist/: VERSION=v1.2.3 PLATFORMS=linux/amd64
	go run ./tools/dist -version '$(VERSION)' -ldflags '$(STAMP)' -out '$(DIST)' $(PLATFORMS)

.PHONY: tools
tools: ## Install etcd, kwok and Kubernetes into .cache/ (demo and test do this themselves)
	@go run ./test/fleet/cmd/setup

# One other package runs beside test/e2e. More would starve its fleets on a small machine.
# Under -short, rapid runs a fifth of its cases. RAPID_CHECKS restores its usual 100.
.PHONY: test
test: tools ## Run all but the slow tests, or some: PACKAGES=./test/e2e TESTFLAGS='-run Name -v'
	@echo "Compiling and running the tests (about 20 minutes on two cores)"
	RAPID_CHECKS=$${RAPID_CHECKS:-500} $(GO_TEST) -short -timeout 30m -p 2 -parallel 4 $(TESTFLAGS) $(TEST_PACKAGES)

.PHONY: test-slow
test-slow: tools ## Run the slow tests, which are named TestSlow..., and YTsaurus' SDK against our double
	$(GO_TEST) -run '^TestSlow' -timeout 30m $(TESTFLAGS) $(SLOW_PACKAGES)
	go test -C $(SDK_MODULE) -vet=off $(TESTFLAGS) ./...

.PHONY: test-ui
test-ui: tools ## Test the web page in Chromium, on a small fleet; keep pictures with TESTFLAGS='-screenshots DIR'
	go test -C $(UI_MODULE) -vet=off -count 1 -timeout 10m . $(TESTFLAGS)

.PHONY: race
race: tools race-build ## Run the main journeys with the race detector in the hub and agents; needs a C compiler
	FLOTILLA_RACE=1 $(GO_TEST) -timeout 30m -parallel 3 $(TESTFLAGS) ./test/e2e

# The first build takes minutes, which a test would count against its timeouts.
.PHONY: race-build
race-build:
	CGO_ENABLED=1 go build -race -o .cache/bin-race/ ./cmd/flotilla-hub ./cmd/flotilla-agent

.PHONY: test-race
test-race: tools ## Run every test with the race detector, also in the hub and agents
	CGO_ENABLED=1 $(GO_TEST) -race -timeout 60m $(TESTFLAGS) $(PACKAGES)

.PHONY: compat
compat: tools ## Compare the APIs, flags and metrics with the pinned releases, and upgrade a fleet from each
	$(GO_TEST) -timeout 20m $(TESTFLAGS) ./test/compat ./test/upgrade

.PHONY: test-oldest
test-oldest: export FLOTILLA_KUBERNETES_VERSION = $(OLDEST_KUBERNETES)
test-oldest: tools ## Run the main journeys on the oldest supported Kubernetes, or others: TESTFLAGS='-run Name'
	$(GO_TEST) -count 1 -timeout 30m -parallel 4 ./test/e2e -journeys.oldest $(TESTFLAGS)

.PHONY: idle
idle: ## Check that idle connections last ten minutes on the oldest supported Kubernetes
	$(MAKE) test-oldest TESTFLAGS='-run TestIdleConnectionsLast -idle.time 10m'

.PHONY: autoscale
autoscale: tools ## Scale workloads up and down through the real metrics-server, which this builds
	$(GO_TEST) -count 1 -timeout 45m -v -run 'ThroughMetricsServer|MetricsAPIThatHangs' ./test/e2e -autoscale $(TESTFLAGS)

.PHONY: e2e
e2e: ## Test the image on kind clusters with real pods; needs Docker, and honours KIND_NODE_IMAGE
	FLOTILLA_FLEET=kind go test -vet=off -count 1 -timeout 20m -parallel 6 -v $(TESTFLAGS) ./test/e2e

.PHONY: soak
soak: tools ## Mix kills, cuts and edits over 100 workloads for ten minutes: SEED=1 SOAK_TIME=10m
	go test -timeout 0 -count 1 -v -run '^TestSoak$$' ./test/e2e -soak.time $(or $(SOAK_TIME),10m) -soak.seed $(or $(SEED),1) $(TESTFLAGS)

.PHONY: bench
bench: tools ## Measure speed and size beside release 1, which takes hours, or a part: BENCHFLAGS='-only three'
	go run ./test/bench $(BENCHFLAGS)

.PHONY: bench-ui
bench-ui: tools ## Measure the web page's first view of 500 clusters and 2,000 workloads
	go test -C $(UI_MODULE) -run '^$$' -bench . -benchtime 10x . $(TESTFLAGS)

.PHONY: lint
lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint, and lint-web
	go vet $(PACKAGES)
	$(GOLANGCI_LINT) run $(PACKAGES)
ifeq ($(PACKAGES),./...)
	cd $(SDK_MODULE) && "$(CURDIR)/$(GOLANGCI_LINT)" run ./...
	cd $(UI_MODULE) && "$(CURDIR)/$(GOLANGCI_LINT)" run ./...
	$(MAKE) lint-web
endif

.PHONY: lint-web
lint-web: $(WEB_TOOLS)/installed ## Run eslint and tsc on the web page's scripts; needs Node.js and npm
	$(WEB_TOOLS)/node_modules/.bin/eslint --max-warnings 0 --config $(WEB_TOOLS)/eslint.config.mjs internal/cli/ui/assets
	$(WEB_TOOLS)/node_modules/.bin/tsc --project tools/web

.PHONY: generate
generate: ## Regenerate the CRDs, deep-copy functions and docs/api.md from api/
	go generate ./api/...

$(GOLANGCI_LINT): tools/lint/go.mod tools/lint/go.sum
	@echo "Building golangci-lint (once; a few minutes)"
	@go build -C tools/lint -o ../../$@ tool

$(WEB_TOOLS)/installed: tools/web/package.json tools/web/package-lock.json tools/web/eslint.config.mjs
	@mkdir -p $(WEB_TOOLS) && cp $^ $(WEB_TOOLS)
	cd $(WEB_TOOLS) && npm ci --ignore-scripts --no-audit --no-fund
	@touch $@

# Go decides whether it is stale.
.PHONY: $(DEMO)
$(DEMO):
	@go build -o $@ ./test/fleet/cmd/demo
