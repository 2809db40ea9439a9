#!/usr/bin/env bash
# Repeats the last stage of a hybrid run with one option changed, and prints its BLEU and speed.
#   options.sh TEXT RUN OUT SEED [ROW...]      RUN is a German and English directory of run.sh
set -euo pipefail
text=${1:?usage: options.sh TEXT RUN OUT SEED [ROW...]} run=$2 output_directory=$3 seed=$4
source "$(dirname "$0")/common.sh"
updates=${UPDATES:-200} early=$output_directory/early

declare -A options=(
  [default]=""
  [no-back-translation]="--back-translation-weight 0"
  [no-synthetic]="--synthetic-weight 0"
  [denoising]="--denoising-weight 1 --word-shuffle 3 --word-drop 0.1 --word-blank 0.1"
  [sampling]="--bt-temperature 0.7"
  [no-dropout]="--dropout 0"
  [cosine]="--bt-score cosine"
  [margin]="--bt-score margin"
  [learned]="--bt-score margin --bt-threshold learned"
  [classifier]="--bt-score classifier"
)
rows=("${@:5}")
((${#rows[@]})) || rows=("${!options[@]}")
hybrid=(--max-tokens 384 --warmup-updates 30 --synthetic-updates 0 --synthetic-weight 1
  --denoising-weight 0 --word-shuffle 0 --word-drop 0 --word-blank 0)

for row in "${rows[@]}"; do
  system=$output_directory/$row-$seed
  read -ra flags <<< "${options[$row]?unknown ROW: $row}"
  if [[ $row == learned || $row == classifier ]]; then
    [[ -e $early ]] || train "$run/data" "$early" --arch umt_tiny "${hybrid[@]}" \
      --back-translation-weight 0 --max-update 300
    flags+=(--bt-early "$early")
  fi
  train "$run/data" "$system" --arch umt --pretrained "$run/warm-up/checkpoint_last.pt" "${hybrid[@]}" \
    --max-update "$updates" --decay-updates "$updates" --seed "$seed" "${flags[@]}"
  seconds=$(grep -oP 'done training in \K[\d.]+' "$system/train.log" | head -n 1)
  echo "$row, seed $seed: $(score_both_directions "$system" de), $seconds s"
done
