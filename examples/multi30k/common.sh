# What the scripts of this directory share. They set $text.

# train DATA DIRECTORY FLAGS...
train() {
  mkdir -p "$2"
  fairseq-train "$1" --user-dir "$(fairseq-umt user-dir)" --task unsupervised_translation \
    --save-dir "$2" --no-epoch-checkpoints --disable-validation --log-format json --log-interval 50 \
    "${@:3}" >> "$2/train.log" 2>&1
}

# The flags for a run of so many minutes, with a rate that falls to 0.
build_time_limit_flags() {
  local hours
  hours=$(awk "BEGIN { print $1 / 60 }")
  echo --decay-hours "$hours" --stop-time-hours "$hours"
}

# compute_bleu REFERENCE, as valid.en: lower-cased, of the lines on stdin.
compute_bleu() { sacrebleu <(xzcat "$text/$1.xz") --score-only --lowercase; }

# score_both_directions MODEL LANGUAGE: validation BLEU into English and out of it.
score_both_directions() {
  local into_english from_english
  into_english=$(xzcat "$text/valid.$2.xz" | fairseq-umt translate "$1" --from "$2" --to en | compute_bleu valid.en)
  from_english=$(xzcat "$text/valid.en.xz" | fairseq-umt translate "$1" --from en --to "$2" | compute_bleu "valid.$2")
  echo "$2-en $into_english, en-$2 $from_english"
}
