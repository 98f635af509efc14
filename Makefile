.DEFAULT_GOAL := help
# "make -j demo-down demo" must still run in that order.
.NOTPARALLEL:

# Static binaries, no need for a C compiler, and one build cache for every target but test-race.
export CGO_ENABLED := 0

GOLANGCI_LINT := .cache/bin/golangci-lint
DEMO := .cache/bin/demo
PACKAGES ?= ./...
TESTFLAGS ?=

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: $(DEMO) ## Start a hub and three spokes on this machine, and place examples/ on them
	@$(DEMO) up

.PHONY: demo-cut
demo-cut: $(DEMO) ## Cut one spoke's link to the hub: CLUSTER=eu-1
	@$(DEMO) cut "$$CLUSTER"

.PHONY: demo-heal
demo-heal: $(DEMO) ## Restore that link: CLUSTER=eu-1
	@$(DEMO) heal "$$CLUSTER"

.PHONY: demo-down
demo-down: $(DEMO) ## Stop the demo
	@$(DEMO) down

.PHONY: build
build: ## Build the hub, the agent and the kubectl plugin into bin/
	go build -o bin/ ./cmd/...

.PHONY: tools
tools: ## Install etcd, kwok and Kubernetes into .cache/ (demo and test do this themselves)
	@go run ./test/fleet/cmd/setup

.PHONY: test
test: tools ## Run every test, or some: PACKAGES=./test/e2e TESTFLAGS='-run Name -v'
	@echo "Compiling and running the tests (the first time, compiling takes a few minutes)"
	go test -timeout 20m $(TESTFLAGS) $(PACKAGES)

.PHONY: test-race
test-race: tools ## The same with the race detector, also in the hub and agents; needs a C compiler
	CGO_ENABLED=1 go test -race -timeout 30m $(TESTFLAGS) $(PACKAGES)

.PHONY: lint
lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go vet $(PACKAGES)
	$(GOLANGCI_LINT) run $(PACKAGES)

.PHONY: generate
generate: ## Regenerate the CRDs and deep-copy functions from api/
	go generate ./api/...

$(GOLANGCI_LINT): tools/lint/go.mod tools/lint/go.sum
	@echo "Building golangci-lint (once; a few minutes)"
	@go build -C tools/lint -o ../../$@ tool

# Go decides whether it is stale.
.PHONY: $(DEMO)
$(DEMO):
	@go build -o $@ ./test/fleet/cmd/demo
