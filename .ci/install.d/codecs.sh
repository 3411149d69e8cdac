#!/usr/bin/env bash
# The zstd command, which tests use as a reader that is not ours.
set -euo pipefail

if ! command -v zstd >/dev/null; then
    apt-get update -qq
    apt-get install -qq --yes zstd
fi
