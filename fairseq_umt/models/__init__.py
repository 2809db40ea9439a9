from fairseq_umt.models import umt  # noqa: F401
