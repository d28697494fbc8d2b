# Four shards on runners with a GPU, merged into one report. Copy this to .github/workflows/.
# It expects opjudge on the runners' PATH, and a known-failures.json in the repository.
name: operators
on: [push, pull_request]
permissions:
  contents: read

jobs:
  shard:
    runs-on: [self-hosted, linux]
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      # The backends are named, so that a runner that lost its GPU fails with status 2.
      # Status 1 is a finding, which the merge reports.
      - name: Run a shard
        run: >
          opjudge run --backend cpu,cuda --known known-failures.json
          --shard ${{ matrix.shard }}/${{ strategy.job-total }} --json shard-${{ matrix.shard }}.json
          || test $? -eq 1
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json
          if-no-files-found: error

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: [self-hosted, linux]
    steps:
      # This also clears the workspace of an earlier run's shards.
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - name: Merge, and fail on a finding or a missing shard
        run: opjudge merge shard-*.json --json report.json --junit junit.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            report.json
            report.html
            junit.xml
