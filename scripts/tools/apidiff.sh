# The Go project's tool that compares two versions of a module's exported API.
GOBIN=$1 go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
