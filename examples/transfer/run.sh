#!/usr/bin/env bash
# A child translator from a parent, and its test score.
#   run.sh TEXT SRC TGT OUT [PARENT [FLAG...]]     TEXT has train, valid and test as NAME.LANG[.xz]
set -euo pipefail
text=${1:?usage: run.sh TEXT SRC TGT OUT [PARENT [FLAG...]]} source=$2 target=$3 output_directory=$4
parent=${5:-Helsinki-NLP/opus-mt-de-en}
source "$(dirname "$0")/common.sh"

prepare_child "$output_directory/data"
train "$output_directory/data" "$output_directory/child" --arch umt --parent "$parent" "${@:6}"
score "$output_directory/data" "$output_directory/child"
