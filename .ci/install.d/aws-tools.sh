#!/usr/bin/env bash
# SAM CLI, ministack, Lambda's runtime client and SeaweedFS, each in its own environment.
set -euo pipefail

tools="$PWD/.tools"

# install NAME COMMAND...: runs COMMAND unless .tools/NAME was already made by the same one.
install() {
    local folder="$tools/$1"
    shift
    if [[ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ]]; then
        rm -rf "$folder"
        "$1" "$folder" "${@:2}"
        echo "$*" >"$folder/.installed"
    fi
}

from_conda() {
    micromamba create --yes --quiet --prefix "$1" --channel conda-forge "${@:2}"
}

# On Lambda's version of Python, since ministack and the runtime client run the built bundle.
from_pypi() {
    "$tools/python/bin/python3.13" -m venv "$1"
    "$1/bin/pip" install --quiet "${@:2}"
}

install python from_conda python=3.13
install sam from_pypi aws-sam-cli==1.170.0
install ministack from_pypi ministack==1.5.33 aws-sam-translator==1.115.0
install runtime from_pypi awslambdaric==4.2.3
install seaweedfs from_conda seaweedfs
