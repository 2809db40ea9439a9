import pytest
import sacrebleu
import torch

from fairseq_umt.checkpoints.checkpoint import Checkpoint
from fairseq_umt.data.dataset import PreparedDataset
from fairseq_umt.data.samplers import BatchLimits
from fairseq_umt.data.symbols import EOS
from fairseq_umt.generation.neural import NeuralTranslator
from fairseq_umt.generation.validation_set import open_validation_sets
from fairseq_umt.ops.back_translation import build_back_translation_batch
from fairseq_umt.tasks.validation import TranslationValidator
from fairseq_umt.training import inference_model
from fairseq_umt.training.inference_model import InferenceModel


@pytest.fixture
def model(translator):
    return Checkpoint.open(translator).load_model(torch.device("cpu"), torch.float32)


@pytest.fixture
def score_model(data, model):
    dataset = PreparedDataset.open(data)
    languages = dataset.languages
    sets = open_validation_sets(dataset, languages, include_round_trips=True)
    validator = TranslationValidator(sets, dataset.vocabulary, languages, "valid")
    counts = torch.from_numpy(dataset.get_token_counts(languages))
    return lambda key: validator.score_model(InferenceModel(model, counts), key, BatchLimits(500))


def test_score_model_matches_sacrebleu(score_model, translator, text):
    sources, references = (
        (text / f"valid.{name}").read_text().splitlines() for name in ("avo", "ulmi")
    )
    outputs = NeuralTranslator(translator, cpu=True, precision="fp32").translate(
        sources, "avo", "ulmi", beam=1
    )
    for key, metric in (("bleu", sacrebleu.corpus_bleu), ("chrf", sacrebleu.corpus_chrf)):
        expected = metric(outputs, [references]).score
        assert score_model(f"{key}_avo-ulmi") == pytest.approx(expected, abs=0.005)


def test_score_model_gives_copied_round_trips_zero(score_model, monkeypatch):
    assert score_model("round_trip_avo-ulmi-avo") > 50

    def copy_source(_, max_lengths, source, *arguments):
        max_lengths = torch.full_like(max_lengths, source.shape[1])
        return build_back_translation_batch(source, max_lengths, source, *arguments)

    monkeypatch.setattr(inference_model, "build_back_translation_batch", copy_source)
    assert score_model("round_trip_avo-ulmi-avo") == 0


def test_score_model_gives_immediate_eos_near_zero(score_model, model):
    model.output_bias[EOS].fill_(99)
    assert score_model("bleu") < 0.01 and score_model("score") < 1
