from dataclasses import fields, is_dataclass

import pytest
from fairseq import options
from fairseq.dataclass.configs import FairseqConfig
from fairseq.registry import REGISTRIES
from omegaconf import OmegaConf

import fairseq_umt.plugin  # noqa: F401
from fairseq_umt.errors import InputError
from fairseq_umt.tasks import flags, settings

PARSERS = {
    "train": options.get_training_parser,
    "validate": options.get_validation_parser,
    "generate": options.get_generation_parser,
    "interactive": options.get_interactive_generation_parser,
}


def parse_flags(command_line, task="unsupervised_translation"):
    command, *arguments = command_line.split()
    arch = ["--arch", "umt_tiny"] if command == "train" else []
    arguments = ["data", "--task", task, *arch, *arguments]
    return options.parse_args_and_arch(PARSERS[command](), arguments)


def test_supported_commands_classifies_every_fairseq_field_once():
    names = set(REGISTRIES)
    for section in fields(FairseqConfig):
        members = fields(section.type) if is_dataclass(section.type) else [section]
        names |= {member.name for member in members}
    assert names - flags.SUPPORTED_COMMANDS.keys() == {"_name"}
    assert len(" ".join(flags._FLAGS.values()).split()) == len(flags.SUPPORTED_COMMANDS)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("train -s de -t en", "--source-lang .* --directions"),
        ("train --train-subset valid", "--train-subset"),
        ("train --sentence-avg", "--sentence-avg .* fairseq-train"),
        ("train --bpe sentencepiece", "--bpe"),
        ("train --required-batch-size-multiple 8", "--required-batch-size-multiple"),
        ("train --ema-decay 0.9", "--ema-decay requires --store-ema"),
        ("train --disable-validation --patience 3", "--patience cannot be combined"),
        ("validate --max-valid-steps 3", "--max-valid-steps .* fairseq-validate"),
        ("generate --retain-dropout", "--retain-dropout"),
        ("generate --fp16", "use --precision"),
        ("generate --sampling-topk 5", "--sampling-topk requires --sampling"),
        ("generate --constraints", "--constraints"),
        ("generate --num-shards 2", "--num-shards"),
        ("generate --denoising-weight 0", "--denoising-weight"),
        ("generate --beam 2 --nbest 3", "--nbest must be"),
        ("interactive --prefix-size 1", "--prefix-size .* fairseq-interactive"),
        ("interactive --unnormalized --lenpen 2", "--lenpen cannot be combined"),
    ],
)
def test_check_flags_rejects_flag_without_effect(command_line, message):
    with pytest.raises(InputError, match=message):
        parse_flags(command_line)


@pytest.mark.parametrize(
    ("command_line", "name", "expected"),
    [
        ("train -s de -t en --train-subset train --freeze encoder", "source_lang", "de"),
        ("train --optimizer nag --momentum 0.5 --lr-scheduler fixed", "momentum", 0.5),
        ("validate --valid-subset test", "max_tokens", 8192),
        ("generate --sampling --sampling-topk 5 --sacrebleu-lowercase", "sampling_topk", 5),
        ("interactive --constraints --buffer-size 8 --num-workers 0", "constraints", "ordered"),
    ],
)
def test_check_flags_accepts_supported_flags(command_line, name, expected):
    assert getattr(parse_flags(command_line, task="aligned_transfer"), name) == expected


@pytest.mark.parametrize(
    ("section", "name", "value"),
    [
        ("optimization", "sentence_avg", True),
        ("generation", "beam", 2),
        ("task", "source_lang", "de"),
    ],
)
def test_set_hydra_defaults_rejects_unsupported_field(section, name, value):
    root = OmegaConf.create(
        OmegaConf.to_container(OmegaConf.structured(FairseqConfig), resolve=True)
    )
    root.task, root.model = {"_name": "xlm_pretrain", "data": "data"}, {"_name": "umt_tiny"}
    root[section][name] = value
    with pytest.raises(InputError, match=f"^{name} .* fairseq-hydra-train"):
        settings.set_hydra_defaults(root, {}, ())
