"""What fairseq-generate and fairseq-interactive need from a task that translates."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.data import Dictionary
from omegaconf import DictConfig
from torch import Tensor

from fairseq_umt.data.corpus import Corpus
from fairseq_umt.data.dataset import CorpusKey
from fairseq_umt.data.samplers import BatchLimits, batch_by_length
from fairseq_umt.data.symbols import EOS, PAD, UNK
from fairseq_umt.data.translation import EpochBatches, Sample
from fairseq_umt.data.vocabulary import Vocabulary
from fairseq_umt.errors import InputError
from fairseq_umt.generation.beam_search import BeamSearch, Hypothesis
from fairseq_umt.generation.greedy import LengthLimit
from fairseq_umt.generation.neural import split_tokens
from fairseq_umt.models.umt import UmtModel
from fairseq_umt.nn.transformer import shift_targets_right
from fairseq_umt.tasks.base import EpochBuilder, UmtTask
from fairseq_umt.tasks.fairseq_adapter import FairseqModelAdapter, needs_fairseq_search
from fairseq_umt.text.metrics import create_bleu, select_bleu_tokenizer
from fairseq_umt.text.sentences import split_sentences

Hypotheses = list[list[dict[str, Any]]]

_MAX_INTERACTIVE_TOKENS = 4096  # source tokens in a batch of sentences


class _Reference(str):
    """A raw reference, which needs no subword decoding."""


class _Dictionary(Dictionary):
    """Prints subwords, or detokenized text under `--post-process`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.references: deque[str] = deque()  # of the rest of the current batch
        for subword in vocabulary.subwords[len(self) :]:
            self.add_symbol(subword)

    def string(
        self, tensor: Tensor, bpe_symbol: str | None = None, escape_unk: bool = False, **_: object
    ) -> str:
        if escape_unk:  # fairseq-generate sets it only for a reference
            return _Reference(self.references.popleft())
        ids = tensor.tolist()
        if bpe_symbol:
            return self.vocabulary.decode(ids)
        return " ".join(self.symbols[id_] for id_ in ids if id_ != EOS)


class _Codec:
    """Converts between text and space-separated subwords: fairseq's BPE interface."""

    def __init__(self, source: Vocabulary, target: Vocabulary, is_post_processed: bool) -> None:
        self._source, self._target, self._is_post_processed = source, target, is_post_processed

    def encode(self, text: str) -> str:
        return " ".join(self._source.subwords[id_] for id_ in self._source.encode([text])[0])

    def decode(self, text: str) -> str:
        """Decodes source or target subwords; fairseq does not pass the side."""
        if self._is_post_processed or isinstance(text, _Reference):
            return text
        subwords = text.split()
        is_target = all(subword in self._target.ids for subword in subwords)
        vocabulary = self._target if is_target else self._source
        return vocabulary.decode(vocabulary.ids.get(subword, UNK) for subword in subwords)


class _Generator:
    eos = EOS

    def __init__(self, search: Callable[[Tensor], list[list[Hypothesis]]]) -> None:
        self._search = search

    def generate(self, models: object, sample: Sample, **_: object) -> Hypotheses:
        source = sample["net_input"]["src_tokens"]
        # fairseq then reads each sentence, which would sync with a GPU every time.
        sample |= utils.move_to_cpu(sample)
        empty_hypotheses = [Hypothesis(torch.tensor([EOS]), torch.zeros(1), 0.0)]
        is_empty = (source[:, 0] == EOS).tolist()
        return [
            [
                {
                    "tokens": tokens,
                    "score": score,
                    "positional_scores": log_probs.clone(),
                    "alignment": None,
                }
                for tokens, log_probs, score in (empty_hypotheses if empty else hypotheses)
            ]
            for hypotheses, empty in zip(self._search(source), is_empty, strict=True)
        ]


class GeneratingTask(UmtTask):
    """The dictionaries, datasets and generator that fairseq's generation commands request."""

    def __init__(self, cfg: DictConfig, from_checkpoint: bool = False) -> None:
        super().__init__(cfg, from_checkpoint)
        self._dictionary = _Dictionary(self.data.vocabulary)
        self._references: list[str] = []
        self._source_dictionary = (
            _Dictionary(self.data.source_vocabulary)
            if self.data.unidirectional
            else self._dictionary
        )
        if self.is_generating:
            if self.data.unidirectional and not (cfg.source_lang or cfg.target_lang):
                cfg.source_lang, cfg.target_lang = self.data.unidirectional.direction
            if not (cfg.source_lang and cfg.target_lang):
                raise InputError("give the direction as -s LANG -t LANG")
            for checkpoint in self.checkpoints:
                checkpoint.metadata.get_language_ids(
                    cfg.source_lang, cfg.target_lang, checkpoint.path
                )

    @property
    def source_dictionary(self) -> Dictionary:
        return self._source_dictionary

    @property
    def target_dictionary(self) -> Dictionary:
        return self._dictionary

    def build_bpe(self, args: object) -> _Codec:
        is_post_processed = bool(self.root.common_eval.post_process)
        return _Codec(self.data.source_vocabulary, self.data.vocabulary, is_post_processed)

    def load_dataset(self, split: str, **_: object) -> None:
        if not self.is_generating:
            return super().load_dataset(split)
        source, target = self.cfg.source_lang, self.cfg.target_lang
        pair_key, source_key = (
            CorpusKey(split, tuple(sorted((source, target)))),
            CorpusKey(split, (source,)),
        )
        if pair_key in self.data.corpus_keys:
            corpora = (
                self.data.open_corpus(pair_key, source),
                self.data.open_corpus(pair_key, target),
            )
            self.datasets[split] = partial(_build_epoch, *corpora)
            self._references = self.data.read_references(pair_key, target)
            if self.root.scoring._name == "sacrebleu":
                tokenizer = self.cfg.bleu_tokenizer or select_bleu_tokenizer(
                    target, self._references
                )
                create_bleu(tokenizer)  # raises `InputError` if it is unavailable
                self.root.scoring.sacrebleu_tokenizer = tokenizer
        elif source_key in self.data.corpus_keys:
            self.datasets[split] = partial(_build_epoch, self.data.open_corpus(source_key), None)
        else:
            raise InputError(
                f"{self.data.path}: has no {split} text for {source} and {target}; "
                "prepare a directory that does "
                f"with `fairseq-umt prepare --model {self.root.common_eval.path} --test "
                f"{source}=FILE,{target}=FILE`"
            )

    def build_dataset_for_inference(
        self,
        src_tokens: Sequence[Tensor],
        src_lengths: Sequence[int],
        constraints: Tensor | None = None,
    ) -> EpochBuilder:
        corpus = Corpus.from_sentences([tokens[:-1].tolist() for tokens in src_tokens])
        return partial(_build_epoch, corpus, None, constraints=constraints)

    def inference_step(
        self,
        generator: Any,
        models: Sequence[UmtModel],
        sample: Sample,
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> Hypotheses:
        """Translates a batch. The lines of `fairseq-interactive` are split into sentences first."""
        if sample.get("target") is not None:  # fairseq prints and scores the raw references
            indices = sample["id"].tolist()
            self._dictionary.references = deque(self._references[index] for index in indices)
        run_step = partial(super().inference_step, generator, models)
        # Only `fairseq-generate` passes ids. Constraints apply to a whole line.
        if "id" in sample or constraints is not None:
            return run_step(sample, prefix_tokens, constraints)
        source = sample["net_input"]["src_tokens"]
        segmented = [self._split_line(row[: row.index(EOS)]) for row in source.tolist()]
        corpus = Corpus.from_sentences([segment for segments in segmented for segment in segments])
        results: dict[int, list[dict[str, Any]]] = {}
        for build_sample in _build_epoch(corpus, None, BatchLimits(_MAX_INTERACTIVE_TOKENS)):
            batch = build_sample()
            inputs = {name: value.to(source.device) for name, value in batch["net_input"].items()}
            results |= zip(batch["id"].tolist(), run_step({"net_input": inputs}), strict=True)
        in_order = (results[index] for index in range(len(corpus)))
        return [
            [*map(_concat_hypotheses, zip(*[next(in_order) for _ in segments], strict=False))]
            for segments in segmented
        ]

    def _split_line(self, ids: list[int]) -> list[list[int]]:
        """Returns the sentences of a line, each within the model's maximum source length."""
        vocabulary = self.data.source_vocabulary
        sentences = split_sentences(vocabulary.decode(ids), self.cfg.source_lang)
        max_length = min(checkpoint.metadata.max_source_length for checkpoint in self.checkpoints)
        return [
            segment
            for sentence_ids in (vocabulary.encode(sentences) if len(sentences) > 1 else [ids])
            for segment in split_tokens(sentence_ids, vocabulary, max_length)
        ] or [ids]

    def build_generator(self, models: Sequence[UmtModel], args: DictConfig, **options: Any) -> Any:
        def get_language_ids(model: UmtModel) -> tuple[int, int]:
            return model.languages.index(self.cfg.source_lang), model.languages.index(
                self.cfg.target_lang
            )

        for model in models:
            model.prepare_for_inference(self.precision)
        if len(models) > 1 or needs_fairseq_search(args):
            adapters = [
                FairseqModelAdapter(model, self._dictionary, *get_language_ids(model))
                for model in models
            ]
            generator = super().build_generator(adapters, args, **options)
            generator.generate = partial(_generate_with_models, generator.generate, adapters)
            return generator
        penalty = 0.0 if args.unnormalized else args.lenpen
        search = BeamSearch(args.beam, penalty, LengthLimit(args.max_len_a, args.max_len_b))
        return _Generator(lambda source: search(models[0], source, *get_language_ids(models[0])))


def _concat_hypotheses(hypotheses: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Joins the hypotheses of a line's segments. The score is their mean, weighted by length."""
    *heads, last = hypotheses
    if not heads:
        return last
    lengths = [len(hypothesis["tokens"]) for hypothesis in hypotheses]
    score = fmean([float(hypothesis["score"]) for hypothesis in hypotheses], lengths)
    return {"score": score, "alignment": None} | {
        key: torch.cat([*(head[key][:-1] for head in heads), last[key]])
        for key in ("tokens", "positional_scores")
    }


def _generate_with_models(
    generate: Callable[..., Hypotheses], models: object, _: object, sample: Sample, **options: Any
) -> Hypotheses:
    return generate(models, sample, **options)


def _build_epoch(
    source: Corpus,
    target: Corpus | None,
    limits: BatchLimits,
    *_: int,
    constraints: Tensor | None = None,
) -> EpochBatches:
    def build_sample(indices: np.ndarray) -> Sample:
        tokens = torch.from_numpy(source.get_padded_batch(indices))
        inputs = {"src_tokens": tokens, "src_lengths": (tokens != PAD).sum(1)}
        sample: Sample = {"id": torch.tensor(indices), "net_input": inputs, "target": None}
        if target is not None:
            sample["target"] = torch.from_numpy(target.get_padded_batch(indices))
            inputs["prev_output_tokens"] = shift_targets_right(sample["target"])
        if constraints is not None:
            sample["constraints"] = constraints[sample["id"]]
        return sample

    return [partial(build_sample, indices) for indices in batch_by_length(source.lengths, limits)]
