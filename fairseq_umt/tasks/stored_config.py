"""Keeps local paths out of the checkpoints that fairseq's trainer writes for the plugin's tasks."""

from argparse import Namespace
from typing import Any

from fairseq.trainer import Trainer

from fairseq_umt.checkpoints.checkpoint import STATE_KEY

_PATH_FIELDS = {
    *("user_dir", "data", "save_dir", "restore_file", "continue_once", "finetune_from_model"),
    *("log_file", "tensorboard_logdir", "aim_repo", "plasma_path", "distributed_init_method"),
    *("ema_seed_model", "pretrained", "parent", "bt_scorer", "bt_early", "_name_or_path"),
}
_get_trainer_state = Trainer.state_dict


def remove_paths(config: Any) -> Any:
    """Returns a copy of nested dicts and namespaces with every path set to the empty string."""
    if isinstance(config, Namespace):  # fairseq stores all flags again for some schedulers
        return Namespace(**remove_paths(vars(config)))
    if not isinstance(config, dict):
        return config
    return {
        key: "" if key in _PATH_FIELDS and value else remove_paths(value)
        for key, value in config.items()
        if key != "job_logging_cfg"  # Hydra's log handlers, with their files
    }


def _get_state_without_paths(trainer: Trainer) -> dict[str, Any]:
    state = _get_trainer_state(trainer)
    if STATE_KEY in state["task_state"]:
        state |= {key: remove_paths(state[key]) for key in ("cfg", "task_state")}
    return state


def patch_trainer() -> None:
    """Wraps `Trainer.state_dict`, since fairseq gives a task no hook for the stored config."""
    Trainer.state_dict = _get_state_without_paths
