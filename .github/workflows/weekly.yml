# Agents are updated far more often than ringfort is. This notices when one stops heeding a rule.
name: Weekly verify

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Allow user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: The boundary, and the newest agent inside it and on the host
        run: ./dev weekly
      - name: Each layer switched off in turn
        if: ${{ !cancelled() }}
        run: ./dev test --long tests/e2e/test_verify_layers.py
