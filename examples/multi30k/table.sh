#!/usr/bin/env bash
# Builds the systems that the thesis compares, and scores each in both directions.
#   table.sh TEXT OUT LANGUAGE ROW[=MINUTES]...
# Rows: smt, neural, word-by-word (after neural), hybrid, then-bt (after hybrid), supervised,
# and pivot (after supervised, for both de and fr).
set -euo pipefail
text=${1:?usage: table.sh TEXT OUT LANGUAGE ROW[=MINUTES]...} output_directory=$2 language=$3
source "$(dirname "$0")/common.sh"
mono=(--mono "en=$text/mono.en.xz" --mono "$language=$text/mono.$language.xz")
mkdir -p "$output_directory"

train_row() {
  read -ra time_limit_flags <<< "$(build_time_limit_flags "$minutes")"
  train "$1" "$system" --arch umt_tiny --max-tokens 512 --warmup-updates 200 "${time_limit_flags[@]}" "${@:2}"
}

translate() {
  case $row in
    word-by-word) python "$(dirname "$0")/word_by_word.py" "$output_directory/neural.$language/data/mapped."*.{"$1","$2"}.vec ;;
    pivot) fairseq-umt translate "$output_directory/supervised.$1" --from "$1" --to en |
      fairseq-umt translate "$output_directory/supervised.$2" --from en --to "$2" ;;
    hybrid) fairseq-umt translate "$system/checkpoints" --from "$1" --to "$2" ;;
    *) fairseq-umt translate "$system" --from "$1" --to "$2" ;;
  esac
}

score() {
  xzcat "$text/test.$1.xz" | translate "$1" "$2" > "$system.$1-$2.txt"
  echo "$row $1-$2: $(compute_bleu "test.$2" < "$system.$1-$2.txt")"
}

for argument in "${@:4}"; do
  row=${argument%=*} minutes=20 languages=("$language" en)
  [[ $argument == *=* ]] && minutes=${argument#*=}
  system=$output_directory/$row.$language
  case $row in
    smt) fairseq-umt smt "${mono[@]}" --out "$system" ;;
    neural) fairseq-umt run "${mono[@]}" --no-smt --minutes "$minutes" --out "$system" ;;
    hybrid) fairseq-umt run "${mono[@]}" --minutes "$minutes" --out "$system" ;;
    then-bt) train_row "$output_directory/hybrid.$language/data" --pretrained "$output_directory/hybrid.$language" --lr 3e-4 \
      --synthetic-updates 0 --denoising-weight 0:1,200:0 ;;
    supervised)
      [[ -e $system.data ]] || fairseq-umt prepare "${mono[@]}" --out "$system.data" \
        --parallel "en=$text/parallel/train.en.xz,$language=$text/parallel/train.$language.xz"
      train_row "$system.data" --denoising-weight 0 --back-translation-weight 2000:0,2500:1 ;;
    pivot) languages=(de fr) ;;
    word-by-word) ;;
    *) echo "unknown ROW: $row" && exit 1 ;;
  esac >&2
  score "${languages[0]}" "${languages[1]}"
  score "${languages[1]}" "${languages[0]}"
done
