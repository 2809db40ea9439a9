#!/usr/bin/env bash
# Masked-LM pretraining, then denoising and back-translation, with no word-by-word start.
#   run.sh TEXT OUT      TEXT is the directory of ../multi30k, and is downloaded if it does not exist
set -euo pipefail
text=${1:?usage: run.sh TEXT OUT} output_directory=${2:?name an output directory}
[[ -e $text ]] || python "$(dirname "$0")/../multi30k/fetch.py" "$text"

# With no --valid text, no reference reaches training or the choice of checkpoint.
[[ -e $output_directory/data ]] || fairseq-umt prepare --out "$output_directory/data" \
  --mono en="$text/mono.en.xz" --mono de="$text/mono.de.xz" --test "en=$text/test.en.xz,de=$text/test.de.xz"
common=("$output_directory/data" --user-dir "$(fairseq-umt user-dir)" --no-progress-bar)

fairseq-train "${common[@]}" --task xlm_pretrain --save-dir "$output_directory/encoder" \
  --arch umt --layers 3 --width 128 --heads 4 --dropout 0 \
  --tokens-per-sample 32 --mask-share 0.25 --max-tokens 1024 \
  --lr 4e-3 --warmup-updates 300 --max-update 10000 --decay-updates 10000

# A little denoising first, so that the decoder reads its source before it back-translates.
fairseq-train "${common[@]}" --task unsupervised_translation --save-dir "$output_directory/translator" \
  --arch umt --pretrained "$output_directory/encoder/checkpoint_best.pt" --dropout 0.05 --max-tokens 768 \
  --denoising-weight 0:1,600:1,1200:0 --back-translation-weight 200:0,201:1 \
  --lr 2e-3 --warmup-updates 100 --max-update 3000 --decay-updates 3000

for direction in "-s de -t en" "-s en -t de"; do
  fairseq-generate "${common[@]}" --task unsupervised_translation $direction \
    --path "$output_directory/translator/checkpoint_best.pt" --sacrebleu-lowercase --quiet 2> /dev/null | tail -n 1
done
