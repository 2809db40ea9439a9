#!/usr/bin/env bash
# Asks how German can help French and English, and prints each way's BLEU between those two.
#   three_way.sh TEXT OUT SEED [ROW...]      each stage of a row takes MINUTES (1.5)
set -euo pipefail
text=${1:?usage: three_way.sh TEXT OUT SEED [ROW...]} output_directory=$2 seed=$3
source "$(dirname "$0")/common.sh"
rows=("${@:4}")
((${#rows[@]})) || rows=(two three through-english auxiliary cross-translation parent pretrained-{two,three})
read -ra time_limit_flags <<< "$(build_time_limit_flags "${MINUTES:-1.5}") --warmup-updates 100 --seed $seed --max-tokens 384 --dropout 0"

# prepare_with_synthetic_pairs DIRECTORY FLAGS...
prepare_with_synthetic_pairs() {
  [[ -e $1 ]] && return
  fairseq-umt prepare --out "$@" --mono "en=$text/mono.en.xz" \
    --mono "fr=$text/mono.fr.xz" --mono "de=$text/three-way/mono.de.xz"
  fairseq-umt word-by-word "$1"
} >&2

for row in "${rows[@]}"; do
  system=$output_directory/$row-$seed data=$output_directory/data flags=() initialization=(--arch umt_nano)
  prepare_with_synthetic_pairs "$data" --vocab-size 2500
  case $row in auxiliary | cross-translation | parent)
    prepare_with_synthetic_pairs "$output_directory/with-pairs" --model "$data" \
      --parallel "de=$text/three-way/auxiliary.de.xz,en=$text/three-way/auxiliary.en.xz"
  esac
  case $row in
    two | pretrained-* | parent) flags=(--langs en,fr) ;;
    through-english) flags=(--directions fr-en,en-fr,de-en,en-de) ;;
    auxiliary | cross-translation) data=$output_directory/with-pairs ;;
    three) ;;
    *) echo "unknown ROW: $row" && exit 1 ;;
  esac
  pairs_only=(--denoising-weight 0 --back-translation-weight 0 --synthetic-updates 0)
  case $row in
    parent) train "$output_directory/with-pairs" "$system/start" "${initialization[@]}" "${time_limit_flags[@]}" "${pairs_only[@]}" --langs de,en
      initialization=(--arch umt --parent "$system/start") ;;
    pretrained-*) train "$data" "$system/start" "${initialization[@]}" "${time_limit_flags[@]}" --task xlm_pretrain \
      --tlm-weight 0 --tokens-per-sample 32 --mask-share 0.25 \
      --langs "$([[ $row == *-two ]] && echo en,fr || echo de,en,fr)"
      initialization=(--arch umt --pretrained "$system/start") ;;
  esac
  train "$data" "$system/warm-up" "${initialization[@]}" "${time_limit_flags[@]}" "${flags[@]}" "${pairs_only[@]}" --synthetic-weight 1
  [[ $row == cross-translation ]] && flags=(--cross-translation-weight 1)
  train "$data" "$system" --arch umt --pretrained "$system/warm-up" "${time_limit_flags[@]}" "${flags[@]}" \
    --synthetic-updates 0 --denoising-weight 0:1,50:0
  echo "$row, seed $seed: $(score_both_directions "$system" fr)"
done
