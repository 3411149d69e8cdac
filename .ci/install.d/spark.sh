#!/usr/bin/env bash
# Spark with Iceberg, for tests/integration/readers. It needs Java 17 or later, and Maven.
set -euo pipefail
source .ci/tools.sh

from_pypi() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet "${@:2}"
}

pom=.ci/install.d/spark.pom.xml
# One level down, so that its Python is not taken for another program's.
install spark/pyspark from_pypi pyspark==4.1.4
install spark/iceberg from_maven "$pom" "$(sha256sum <"$pom")"
