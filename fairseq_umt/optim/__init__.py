from fairseq_umt.optim import adam, schedule  # noqa: F401
