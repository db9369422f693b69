version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
  settings:
    gocritic:
      disabled-checks:
        - dupSubExpr # fires on the code that cgo generates
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/otelgpu/go-otelgpu]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
