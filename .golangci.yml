version: "2"

run:
  build-tags: [gpu]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 35
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import order of docs/design.md.
    depguard:
      rules:
        pure:
          files: ["**/pkg/topology/*", "**/pkg/allocator/*", "**/internal/names/*", "**/internal/placement/*", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/gpu-islands/gpu-islands/pkg/topology
            - github.com/gpu-islands/gpu-islands/pkg/allocator
            - github.com/gpu-islands/gpu-islands/internal/names
          deny:
            - {pkg: os, desc: these packages do no I/O}
            - {pkg: net, desc: these packages do no I/O}
        public:
          files: ["**/pkg/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/gpu-islands/gpu-islands/internal, desc: pkg comes before internal}
        middle:
          files: ["**/internal/node/inventory/**", "**/internal/node/statefile/*", "**/internal/node/config/*", "**/internal/node/health/*", "**/internal/node/offer/*", "**/internal/node/kubelet/*", "**/internal/daemon/*", "**/internal/simulate/*", "**/internal/doctor/*", "**/internal/cluster/*"]
          list-mode: lax
          deny:
            - {pkg: github.com/gpu-islands/gpu-islands/internal/node/plugin, desc: it comes later in the order}
            - {pkg: github.com/gpu-islands/gpu-islands/internal/scheduler/extender, desc: it comes later in the order}
        last:
          files: ["$all", "!**/internal/cli/*", "!**/cmd/kubectl-islands/*"]
          list-mode: lax
          deny:
            - {pkg: github.com/gpu-islands/gpu-islands/internal/cli, desc: it comes last in the order}
        peer:
          files: ["$all", "!$test", "!**/test/peer/*"]
          list-mode: lax
          deny:
            - {pkg: github.com/NVIDIA/go-gpuallocator, desc: it is only measured against}
            - {pkg: github.com/gpu-islands/gpu-islands/test/peer, desc: it is only measured against}
        cgo:
          files: ["$all", "!**/internal/node/inventory/nvml/*", "!**/cmd/device-plugin/*"]
          list-mode: lax
          deny:
            - {pkg: github.com/NVIDIA/go-nvml, desc: only the plugin may need cgo}
            - {pkg: github.com/gpu-islands/gpu-islands/internal/node/inventory/nvml, desc: only the plugin may need cgo}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gpu-islands/gpu-islands]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
