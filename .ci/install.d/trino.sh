#!/usr/bin/env bash
# Trino, the engine behind Athena, for tests/integration/readers.
set -euo pipefail

source .ci/tools.sh

# One level down, so that Kafka and RocketMQ do not run on the Java that comes with it.
install trino/server from_conda trino-server=434
