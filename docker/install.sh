#!/bin/sh
# Installs the project in the directory of this script: install.sh EXTRAS [OPTION OF UV]...
set -eu
# An absolute path, since a bare name would be taken for a published package.
source=$(realpath "$(dirname "$0")") extras=$1
shift
python -m pip install --no-cache-dir --quiet uv
python -m uv pip install --python "$(command -v python)" --no-cache --compile-bytecode \
  --constraint "$source/constraints.txt" "$@" "${source}[${extras}]"
scenario-gen validate quickstart
