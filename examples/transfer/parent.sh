#!/usr/bin/env bash
# Trains a small parent, which is left as OUT/checkpoint_last.pt.
#   parent.sh TEXT SRC TGT OUT      TEXT has train.SRC[.xz] and train.TGT[.xz]
set -euo pipefail
text=${1:?usage: parent.sh TEXT SRC TGT OUT} source=$2 target=$3 output_directory=$4
source "$(dirname "$0")/common.sh"

[[ -e $output_directory/data ]] || fairseq-umt prepare --parallel "$(format_file_pair train)" --vocab-size 8000 --out "$output_directory/data"
train "$output_directory/data" "$output_directory" -s "$source" -t "$target" --arch umt_tiny --max-tokens 3072 \
  --max-update 8000 --decay-updates 8000 --disable-validation
