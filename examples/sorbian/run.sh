#!/usr/bin/env bash
# Trains on monolingual Upper Sorbian and German text, and scores both directions.
#   run.sh TEXT OUT [MINUTES]      TEXT is downloaded if it does not exist
set -euo pipefail
text=${1:?usage: run.sh TEXT OUT [MINUTES]} output_directory=${2:?name an output directory}
minutes=${3:-60}
[[ -e $text ]] || python "$(dirname "$0")/fetch.py" "$text"

fairseq-umt run --mono hsb="$text/mono.hsb.xz" --mono de="$text/mono.de.xz" \
  --out "$output_directory" --minutes "$minutes"

print_bleu() {
  local bleu
  bleu=$(xzcat "$text/test.$1.xz" | fairseq-umt translate "$output_directory" --from "$1" --to "$2" |
    sacrebleu <(xzcat "$text/test.$2.xz") --score-only --lowercase)
  echo "$1-$2: BLEU $bleu lower-cased"
}
print_bleu hsb de
print_bleu de hsb
