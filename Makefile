# `make help` lists the targets.

CACHE   := $(or $(OTELGPU_TEST_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/otelgpu-test)
MODULES := . e2e/backends e2e/browser examples/onnxruntime

# Runs a command in each module, and fails if any run did.
in-modules = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done; exit $$status

# Users build our C with their own flags. Here a warning is an error.
strict := CGO_CFLAGS='-O2 -g -Wall -Wextra -Wno-unused-parameter -Werror'

.PHONY: help build demo quick test test-vllm-ranks lint bench soak dist gpu-bundle

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the command as bin/otelgpu
	go build -o bin/otelgpu ./cmd/otelgpu

demo: ## Trace the example service, on a GPU or else on the simulator
	@go run ./internal/cmd/demo

quick: ## Run the tests that need no outside tool
	go test -short ./...

# These packages start no goroutine, and take five times as long under the race detector.
sequential := ./docs ./spanmap ./internal/analysis ./internal/correlate ./internal/recording/... ./internal/live/capture/stream

# These keep every core busy with compilers, which would starve the live tests.
compiling := ./e2e/...

# Live tests mostly wait for the simulated GPU, so more packages run at once than two cores would suggest.
# The browser tests exercise a page, and time out under the race detector. make lint runs go vet.
go-test := go test -p 3 -count=1 -vet=off -timeout 30m
test: ## Fetch the outside tools, and run every test, under the race detector where goroutines run
	@scripts/fetch || { echo "Tests that need a missing tool will skip."; [ "$$CI" != true ]; }
	@status=0; \
	$(go-test) $(compiling) $(sequential) || status=1; \
	$(go-test) -race $$(go list ./... | grep -vxF "$$(go list $(compiling) $(sequential))") || status=1; \
	for module in $(filter-out . e2e/browser,$(MODULES)); do (cd $$module && $(go-test) -race ./...) || status=1; done; \
	(cd e2e/browser && $(go-test) ./...) || status=1; \
	exit $$status

test-vllm-ranks: ## Run vLLM with two ranks, async scheduling and its own tracing, which make test leaves out
	@scripts/fetch jaeger vllm
	go test -C e2e/backends -count=1 -timeout 30m -run TestUnchangedVLLMWithTwoRanks . -vllm-ranks

lint: ## Run go vet, golangci-lint, ruff and mypy, compile our C strictly, and compare the API with the release
	@scripts/fetch golangci-lint python pytorch
	$(CACHE)/python/bin/ruff check --no-cache . && $(CACHE)/python/bin/ruff format --no-cache --check .
	cd examples/python-worker && $(CACHE)/python/bin/mypy --strict .
	$(CACHE)/python/bin/mypy --strict --untyped-calls-exclude torch --python-executable $(CACHE)/pytorch/bin/python \
		--cache-dir $(CACHE)/pytorch/.mypy_cache internal/cmd/gpucheck/bundle internal/cmd/gpucheck/testdata/python
	$(CACHE)/python/bin/mypy --strict python cmd/otelgpu/testdata e2e/backends/testdata/vllm
	scripts/check-platforms
	scripts/check-api
	$(strict) go build ./otelgpu ./internal/live/cuda
	@$(call in-modules,go vet ./... && $(CACHE)/golangci-lint/bin/golangci-lint run --config $(CURDIR)/.golangci.yml ./...)

bench: ## Measure the costs beside their baselines (about eleven minutes)
	go run ./internal/cmd/bench

soak: ## Push 100 million kernels through, and show that memory is flat (about four minutes)
	go run ./internal/cmd/bench soak

dist: ## Build the release archive and the Python wheel in dist/
	scripts/dist

gpu-bundle: ## Pack the hardware checks for a GPU machine with no Go and no network
	scripts/gpu-bundle
