#!/usr/bin/env bash
# Trains a child in each way until its validation loss stops falling, and prints the table.
#   compare.sh TEXT SRC TGT OUT PARENT [ROW...]     a row is START-SEED; `none` is no transfer
set -euo pipefail
text=${1:?usage: compare.sh TEXT SRC TGT OUT PARENT [ROW...]} source=$2 target=$3 output_directory=$4 parent=$5
rows=("${@:6}")
((${#rows[@]})) || rows=(none-1 random-1 identical-{1,2,3} top1-1 mean-1 weighted-{1,2,3})
source "$(dirname "$0")/common.sh"

prepare_child "$output_directory/data"
for row in "${rows[@]}"; do
  [[ -e $output_directory/$row/score ]] && continue
  initialization=(--arch umt --parent "$parent" --embedding-start "${row%-*}")
  [[ $row == none-* ]] && initialization=(--arch "${ARCH:-umt_tiny}" --lr "${NO_TRANSFER_LR:-3e-3}")
  mkdir -p "$output_directory/$row"
  train "$output_directory/data" "$output_directory/$row" "${initialization[@]}" --seed "${row##*-}" --patience 2 --log-format json \
    >> "$output_directory/$row/train.log" 2>&1
  line=$(score "$output_directory/data" "$output_directory/$row")
  echo "$line" > "$output_directory/$row/score"
done
python "$(dirname "$0")/table.py" "$output_directory"
