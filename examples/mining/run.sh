#!/usr/bin/env bash
# Mines a BUCC-style set with no human translation, and scores the result.
#   run.sh SET TEXT TRANSLATOR OUT
# SET.{train,test}.{de,en,gold}.xz are the splits. TEXT and TRANSLATOR are those of ../multi30k.
set -euo pipefail
set=${1:?usage: run.sh SET TEXT TRANSLATOR OUT} text=$2 translator=$3 output_directory=$4
mkdir -p "$output_directory"

synthetic=()
for direction in "de en" "en de"; do
  read -r real target <<< "$direction"
  xzcat "$text/mono.$real.xz" | sed -n 1,10000p > "$output_directory/real.$real"
  [[ -s $output_directory/generated.$target ]] ||
    fairseq-umt translate "$translator/checkpoints" --from "$real" --to "$target" --beam 1 < "$output_directory/real.$real" > "$output_directory/generated.$target"
  synthetic+=(--synthetic "$target=$output_directory/generated.$target,$real=$output_directory/real.$real")
done

# Each split gets an encoder of its own, and only the threshold sees a gold list.
for split in train test; do
  corpora=("$set.$split.de.xz" "$set.$split.en.xz")
  fairseq-umt adapt "${corpora[@]}" --langs de en "${synthetic[@]}" --out "$output_directory/$split" "${@:5}"
  fairseq-umt mine "${corpora[@]}" --model "$output_directory/$split" --ids --out "$output_directory/$split.tsv" --overwrite
done
fairseq-umt evaluate mining "$output_directory/test.tsv" "$set.test.gold.xz" --tune-on "$output_directory/train.tsv" "$set.train.gold.xz"
