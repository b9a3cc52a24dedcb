version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nolintlint, revive, rowserrcheck, unconvert, unparam, wastedassign]
  settings:
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
    revive:
      enable-default-rules: true
      rules:
        - name: indent-error-flow
          disabled: true
  exclusions:
    presets: [std-error-handling]
