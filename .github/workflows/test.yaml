name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ vars.RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 180
    # The local cluster takes its tools from Debian, and makes namespaces and mounts of its own.
    container:
      image: debian:12
      options: --privileged --init
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl git procps
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/deepscale/ccache
            ~/.cache/deepscale/tidy
          key: build-${{ github.sha }}
          restore-keys: build-
      - run: ./dev test
      - if: github.ref_type == 'tag'
        run: ./dev package && ./dev exec pytest tools/release
