"""fairseq-train with its fastest attention backend, logging the back-translations' length."""

import torch
from fairseq.logging import metrics
from fairseq.tasks.online_backtranslation import OnlineBackTranslationTask
from fairseq_cli.train import cli_main

back_translate = OnlineBackTranslationTask.backtranslate_sample


def back_translate_and_count(task, sample, *languages):
    back_translate(task, sample, *languages)
    lengths = sample["net_input"]["src_lengths"]
    # Excluding the language token and the EOS.
    metrics.log_scalar("bt_length", lengths.float().mean().item() - 2, len(lengths), round=3)


if __name__ == "__main__":
    OnlineBackTranslationTask.backtranslate_sample = back_translate_and_count
    torch.backends.cuda.enable_cudnn_sdp(False)
    cli_main()
