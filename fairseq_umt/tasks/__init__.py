from fairseq_umt.tasks import aligned_transfer, unsupervised_translation, xlm_pretrain  # noqa: F401
