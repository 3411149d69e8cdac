#!/usr/bin/env bash
# Debian's Chromium, for tests/integration/console.
set -euo pipefail

command -v chromium >/dev/null && exit 0

export DEBIAN_FRONTEND=noninteractive
apt-get -o DPkg::Lock::Timeout=600 update -qq
apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends chromium fonts-dejavu-core
