"""Importing this registers the tasks, models, criterions and optimizer with fairseq."""

from fairseq_umt import criterions, models, optim  # noqa: F401
from fairseq_umt.tasks import commands, stored_config

stored_config.patch_trainer()
commands.install_error_hook()
commands.infer_task_flag()
