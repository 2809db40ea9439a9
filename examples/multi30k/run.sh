#!/usr/bin/env bash
# Trains on monolingual captions and scores both directions.
#   run.sh TEXT OUT [LANGUAGE [MINUTES]]      TEXT is downloaded if it does not exist
set -euo pipefail
text=${1:?usage: run.sh TEXT OUT [de|fr [MINUTES]]} output_directory=${2:?name an output directory}
language=${3:-de} minutes=${4:-20}
[[ -e $text ]] || python "$(dirname "$0")/fetch.py" "$text"

fairseq-umt run --mono en="$text/mono.en.xz" --mono "$language=$text/mono.$language.xz" \
  --out "$output_directory" --minutes "$minutes"

# The references are first read here, after the checkpoint has been chosen.
[[ -e $output_directory/test ]] || fairseq-umt prepare --model "$output_directory" --out "$output_directory/test" \
  --test "en=$text/test.en.xz,$language=$text/test.$language.xz"
score() {
  xzcat "$text/test.$1.xz" | fairseq-umt translate "$output_directory" --from "$1" --to "$2" > "$output_directory/test.$1-$2.txt"
  compute_bleu() { sacrebleu <(xzcat "$text/test.$2.xz") --input "$output_directory/test.$1-$2.txt" --score-only "${@:3}"; }
  echo "$1-$2 translate: BLEU $(compute_bleu "$1" "$2" --lowercase) lower-cased, $(compute_bleu "$1" "$2") cased"
  fairseq-generate "$output_directory/test" --user-dir "$(fairseq-umt user-dir)" --task unsupervised_translation \
    -s "$1" -t "$2" --path "$output_directory/checkpoints/checkpoint_best.pt" \
    --scoring sacrebleu --sacrebleu-lowercase --quiet 2> /dev/null | tail -n 1
}
score "$language" en
score en "$language"
