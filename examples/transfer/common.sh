# What the recipes of this directory share. They set $text, $source, $target and $parent.
plugin=(--user-dir "$(fairseq-umt user-dir)" --no-progress-bar)

format_file_pair() {
  local first=("$text/$1.$source"*) second=("$text/$1.$target"*)
  echo "$source=${first[0]},$target=${second[0]}"
}

prepare_child() {
  [[ -e $1 ]] || fairseq-umt prepare --parent "$parent" --out "$1" \
    --parallel "$(format_file_pair train)" --valid "$(format_file_pair valid)" --test "$(format_file_pair test)"
}

train() {
  fairseq-train "$1" "${plugin[@]}" --task aligned_transfer --save-dir "$2" --no-epoch-checkpoints "${@:3}"
}

score() {
  fairseq-generate "$1" "${plugin[@]}" --task aligned_transfer --path "$2/checkpoint_best.pt" \
    --quiet 2> /dev/null | tail -n 1
}
