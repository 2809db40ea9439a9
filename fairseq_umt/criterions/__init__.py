from fairseq_umt.criterions import masked_lm, translation  # noqa: F401
