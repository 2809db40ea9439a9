"""Resuming, out-of-memory recovery and stored configs, with fairseq's trainer in this process."""

import shutil
from pathlib import Path

import pytest
import torch
from commands import build_task
from fairseq import checkpoint_utils
from fairseq.logging import metrics
from fairseq.trainer import Trainer

from fairseq_umt import USER_DIR
from fairseq_umt.checkpoints.checkpoint import load_state
from fairseq_umt.errors import InputError

STORED = Path(__file__).parents[2] / "stored"
DATA = STORED / "run-1" / "run" / "data"


def build_trainer(save_directory, *flags, data=DATA):
    """Returns the trainer, resumed if there is a checkpoint, and its batch iterator."""
    metrics.reset()
    torch.manual_seed(0)
    task, model = build_task(data, "--save-dir", save_directory, "--max-tokens", 300, *flags)
    trainer = Trainer(task.root, task, model, task.build_criterion(task.root.criterion))
    return trainer, checkpoint_utils.load_checkpoint(task.root.checkpoint, trainer)[1]


def train_and_save(save_directory, *flags):
    trainer, iterator = build_trainer(save_directory, *flags)
    trainer.train_step([next(iterator.next_epoch_itr())])
    checkpoint_utils.save_checkpoint(trainer.cfg.checkpoint, trainer, iterator, None)
    return save_directory / "checkpoint_last.pt"


@pytest.mark.parametrize(
    ("stored", "requested"),
    [("encoder,embeddings", ""), ("", "encoder"), ("encoder.0", "encoder.0,decoder")],
)
def test_resume_with_other_freeze_requires_reset_optimizer(tmp_path, stored, requested):
    train_and_save(tmp_path, "--freeze", stored)
    with pytest.raises(InputError, match="--reset-optimizer"):
        build_trainer(tmp_path, "--freeze", requested)
    trainer, _ = build_trainer(tmp_path, "--freeze", requested, "--reset-optimizer")
    assert not trainer.optimizer.state_dict()["state"]


def test_resume_rejects_other_freeze_of_equal_size(tmp_path):
    train_and_save(tmp_path, "--layers", 3, "--freeze", "encoder.1")
    with pytest.raises(InputError, match="--reset-optimizer"):
        build_trainer(tmp_path, "--layers", 3, "--freeze", "encoder.2")


def test_resume_with_equivalent_freeze_restores_moments_and_applies_flags(tmp_path):
    path = train_and_save(tmp_path, "--freeze", "encoder,embeddings")
    trainer, _ = build_trainer(tmp_path, "--freeze", "embeddings,encoder", "--weight-decay", 0.5)
    state = trainer.optimizer.state_dict()
    torch.testing.assert_close(state["state"], load_state(path)["last_optimizer_state"]["state"])
    assert state["param_groups"][0]["weight_decay"] == 0.5


def test_resume_released_checkpoint_restores_moments(tmp_path):
    path = Path(shutil.copy(STORED / "version-2" / "checkpoint_last.pt", tmp_path))
    flags = "--task", "aligned_transfer", "--disable-validation"
    flags += "--layers", 0, "--width", 0, "--heads", 0  # the checkpoint's sizes
    data = STORED / "version-2" / "data"
    trainer, _ = build_trainer(tmp_path, *flags, data=data)
    expected = load_state(path)["last_optimizer_state"]["state"]
    torch.testing.assert_close(trainer.optimizer.state_dict()["state"], expected)
    with pytest.raises(InputError, match="--reset-optimizer"):
        build_trainer(tmp_path, *flags, "--freeze", "decoder", data=data)


@pytest.mark.parametrize("method", ["train_step", "valid_step"])
def test_train_step_after_out_of_memory_matches_uninterrupted(tmp_path, monkeypatch, method):
    def train(errors):
        trainer, iterator = build_trainer(tmp_path)
        trainer.task.load_dataset("valid")
        trainer.train_step([iterator.first_batch])
        original = getattr(trainer.task, method)

        def fail_once(*arguments, **options):
            result = original(*arguments, **options)
            if errors:
                raise errors.pop()
            return result

        monkeypatch.setattr(trainer.task, method, fail_once)
        trainer.valid_step(trainer.get_valid_iterator("valid").first_batch)
        while trainer.get_num_updates() < 3:
            trainer.train_step([iterator.first_batch])
        assert not errors
        return trainer.model.state_dict()

    expected = train([])
    torch.testing.assert_close(
        train([torch.OutOfMemoryError("out of memory")]), expected, atol=0, rtol=0
    )


@pytest.mark.parametrize("scheduler", ["umt_schedule", "manual"])
def test_checkpoint_contains_no_local_path(tmp_path, scheduler):
    parent = train_and_save(tmp_path / "parent")
    flags = "--lr-scheduler", scheduler, "--user-dir", USER_DIR, "--pretrained", parent
    flags += "--tensorboard-logdir", tmp_path, "--bt-score", "cosine", "--bt-scorer", parent
    path = train_and_save(tmp_path / "child", *flags)
    content = path.read_bytes()
    assert [name for name in (tmp_path, DATA, USER_DIR) if bytes(name) in content] == []
    assert build_trainer(tmp_path / "child", *flags)[0].get_num_updates() == 1
    overrides = {"data": str(DATA), "path": str(path)}
    (model,), *_ = checkpoint_utils.load_model_ensemble_and_task([str(path)], overrides)
    torch.testing.assert_close(dict(model.state_dict()), dict(load_state(path)["model"]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--valid-subset dev", "--valid-subset must be one of heldout, valid"),
        ("--valid-subset valid,train", "got 'train'"),
        ("--restore-file missing.pt", "--restore-file must be a checkpoint file"),
        ("--best-checkpoint-metric loss --maximize-best-checkpoint-metric", "lower is better"),
        ("--ddp-backend c10d", "--ddp-backend must be legacy_ddp"),
        ("--lr 0.1,0.2", "--lr must be one value"),
        ("--augment-fraction 2", "--augment-fraction must be in the range"),
    ],
)
def test_build_trainer_rejects_value_without_effect(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        build_trainer(tmp_path, *flags.split())


@pytest.mark.parametrize(
    "optimizer", ["sgd", "nag", "adam", "adagrad", "adadelta", "adamax", "adafactor"]
)
def test_train_step_with_fairseq_optimizer_updates_weights(tmp_path, optimizer):
    trainer, iterator = build_trainer(tmp_path, "--optimizer", optimizer, "--weight-decay", 0.1)
    initial = trainer.model.token_embeddings.detach().clone()
    trainer.train_step([iterator.first_batch])
    assert trainer.optimizer.param_groups[0]["weight_decay"] == 0.1
    assert not torch.equal(trainer.model.token_embeddings, initial)
