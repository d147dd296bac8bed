# Proposes each new release of the spec as a pull request. See docs/guides/new-spec-release.md.
name: New spec release

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: spec-release

defaults:
  run:
    shell: bash

jobs:
  propose:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      UPSTREAM: https://github.com/oneapi-src/level-zero-spec
    steps:
      - uses: actions/checkout@v4
        with:
          # The steps that read upstream's files get no token.
          persist-credentials: false

      - name: Find the newest tag
        id: find
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # Upstream chooses the tags, so only digits and dots pass, and only through variables.
          tag=$(git ls-remote --tags --refs "$UPSTREAM" | cut -f2 |
            sed -En 's|^refs/tags/(v[0-9]+\.[0-9]+(\.[0-9]+)?)$|\1|p' | sort -V | tail -n1)
          if [ -z "$tag" ]; then
            echo "::error::$UPSTREAM has no tag of the form v1.2.3"
            exit 1
          fi
          pin=v$(jq -r '.release // .spec_version' spec/data/snapshot.json)
          newest=$(printf '%s\n' "$pin" "$tag" | sort -V | tail -n1)
          proposed=$(gh pr list --head "spec/$tag" --state all --json number --jq length)
          if [ "$newest" != "$pin" ] && [ "$proposed" = 0 ]; then
            echo "tag=$tag" >> "$GITHUB_OUTPUT"
          fi

      - name: Regenerate
        if: steps.find.outputs.tag != ''
        env:
          TAG: ${{ steps.find.outputs.tag }}
        run: |
          # If a stale overlay stops the run, the summary still shows the diff.
          cargo xtask regen --spec "$UPSTREAM" --tag "$TAG" |
            tee "$RUNNER_TEMP/diff.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Open a pull request
        if: steps.find.outputs.tag != ''
        env:
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ steps.find.outputs.tag }}
        run: |
          # A pull request holds 65,536 characters. The cut is between lines, and breaks come first.
          awk '(size += length + 1) > 60000 { print "\nThe rest is in the summary of the workflow run."; exit } 1' \
            "$RUNNER_TEMP/diff.md" > "$RUNNER_TEMP/body.md"
          git switch --create "spec/$TAG"
          git add --all spec/data generated compute/src/generated docs
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Move to spec $TAG"
          gh auth setup-git
          git push origin "spec/$TAG"
          gh pr create --head "spec/$TAG" --title "Move to spec $TAG" --body-file "$RUNNER_TEMP/body.md"
