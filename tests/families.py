"""Tiny random models of each Hugging Face family, built and saved by transformers itself."""

import json

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from fairseq_umt.data.corpus import Corpus

FAMILIES = ("xlm-roberta", "bert", "xlm", "xlm-with-languages")
_SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}


def _train_tokenizer(model, trainer, pre_tokenizer, lines):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(lines, trainer)
    return json.loads(tokenizer.to_str())["model"]


def _build_xlm_roberta(lines):
    trainer = trainers.UnigramTrainer(
        vocab_size=300, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], unk_token="<unk>"
    )
    subwords = _train_tokenizer(models.Unigram(), trainer, pre_tokenizers.Metaspace(), lines)[
        "vocab"
    ]
    tokenizer = transformers.XLMRobertaTokenizer(vocab=[*map(tuple, subwords), ("<mask>", 0.0)])
    config = transformers.XLMRobertaConfig(
        vocab_size=len(tokenizer),
        max_position_embeddings=66,
        type_vocab_size=1,
        layer_norm_eps=1e-3,
        **_SIZES,
    )
    return tokenizer, config


def _build_bert(lines):
    trainer = trainers.WordPieceTrainer(
        vocab_size=300, special_tokens=["[PAD]", "[unused]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    )
    subwords = _train_tokenizer(
        models.WordPiece(), trainer, pre_tokenizers.BertPreTokenizer(), lines
    )["vocab"]
    tokenizer = transformers.BertTokenizer(vocab=subwords, do_lower_case=False)
    return tokenizer, transformers.BertConfig(
        vocab_size=len(tokenizer), max_position_embeddings=64, **_SIZES
    )


def _build_xlm(lines, directory, has_languages):
    specials = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{index}>" for index in range(10))]
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=specials, end_of_word_suffix="</w>"
    )
    bpe = _train_tokenizer(models.BPE(), trainer, pre_tokenizers.Whitespace(), lines)
    (directory / "vocab.json").write_text(json.dumps(bpe["vocab"]))
    (directory / "merges.txt").write_text(
        "".join(f"{left} {right}\n" for left, right in bpe["merges"])
    )
    files = str(directory / "vocab.json"), str(directory / "merges.txt")
    tokenizer = transformers.XLMTokenizer(*files, do_lowercase_and_remove_accent=has_languages)
    languages = {
        "n_langs": 3,
        "use_lang_emb": has_languages,
        "lang2id": {"ulmi": 0, "other": 1, "avo": 2},
    }
    config = transformers.XLMConfig(
        vocab_size=len(tokenizer),
        emb_dim=32,
        n_layers=3,
        n_heads=4,
        max_position_embeddings=64,
        **languages,
    )
    return tokenizer, config


def save_tiny_encoder(family, lines, directory):
    if family == "xlm-roberta":
        tokenizer, config = _build_xlm_roberta(lines)
    elif family == "bert":
        tokenizer, config = _build_bert(lines)
    else:
        tokenizer, config = _build_xlm(lines, directory, has_languages=family != "xlm")
    model = transformers.AutoModelForMaskedLM.from_config(config)
    with torch.no_grad():
        for (
            parameter
        ) in model.parameters():  # with a default value, a dropped weight goes unnoticed
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@torch.no_grad()
def compute_reference_outputs(directory, line, language=None):
    """Returns the tokenizer, `[layers, tokens, embed_dim]` states and `[tokens, vocab]` logits."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModelForMaskedLM.from_pretrained(directory).eval()
    ids = torch.tensor([tokenizer(line)["input_ids"]])
    options = {"langs": torch.full_like(ids, model.config.lang2id[language])} if language else {}
    output = model(ids, output_hidden_states=True, **options)
    return tokenizer, torch.cat(output.hidden_states), output.logits[0]


@torch.no_grad()
def compute_outputs(checkpoint, lines, device="cpu"):
    """Yields each line's `[layers, tokens, embed_dim]` states and `[tokens, vocab]` logits."""
    metadata = checkpoint.metadata
    model = checkpoint.load_model(torch.device(device), torch.float32)
    tokens = torch.from_numpy(
        Corpus.from_sentences(metadata.vocabulary.encode(lines)).get_padded_batch(range(len(lines)))
    ).to(device)
    language = metadata.languages.index("avo") if metadata.config.num_languages else 0
    layers = list(model.encode_layers(tokens, torch.full_like(tokens[:, 0], language)))
    for row, length in enumerate(layers[0].layout.lengths):
        states = torch.stack([layout.unpack(flat)[row, :length] for flat, layout in layers])
        yield states.cpu(), model.compute_logits(model.head(states[-1])).cpu()


def assert_same_model(checkpoint, directory, lines, device="cpu"):
    metadata = checkpoint.metadata
    for line, (states, logits) in zip(
        lines, compute_outputs(checkpoint, lines, device), strict=True
    ):
        tokenizer, expected_states, expected_logits = compute_reference_outputs(
            directory, line, "avo" if metadata.config.num_languages else None
        )
        start_id = tokenizer(line)["input_ids"][0]
        specials = [tokenizer.pad_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id]
        columns = [
            start_id,
            *specials,
            *tokenizer.convert_tokens_to_ids(metadata.vocabulary.subwords[4:-1]),
            tokenizer.mask_token_id,
        ]
        torch.testing.assert_close(states, expected_states, atol=1e-4, rtol=0)
        torch.testing.assert_close(logits, expected_logits[:, columns], atol=1e-4, rtol=0)


def save_sentencepiece(lines, path):
    """Trains a model with SentencePiece's default special ids, and returns its regular subwords."""
    with open(path, "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=file,
            vocab_size=120,
            hard_vocab_limit=False,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(str(path))
    return model.id_to_piece(list(range(3, len(model))))


def save_tiny_marian(source_lines, target_lines, directory, is_shared):
    """Saves an avo-to-ulmi model with the token ids of OPUS-MT's models."""
    subwords = [
        save_sentencepiece(lines, directory / f"{role}.spm")
        for role, lines in (("source", source_lines), ("target", target_lines))
    ]
    sizes = []
    for name, side_subwords in zip(("vocab.json", "target_vocab.json"), subwords, strict=True):
        vocabulary = [
            "</s>",
            "<unk>",
            *sorted({*subwords[0], *subwords[1]} if is_shared else side_subwords),
        ]
        vocabulary += [f"unused{index}" for index in range(249 - len(vocabulary))] + ["<pad>"]
        (directory / name).write_text(
            json.dumps({subword: id_ for id_, subword in enumerate(vocabulary)})
        )
        sizes.append(len(vocabulary))
    files = (
        str(directory / name)
        for name in ("source.spm", "target.spm", "vocab.json", "target_vocab.json")
    )
    tokenizer = transformers.MarianTokenizer(
        *files, source_lang="avo", target_lang="ulmi", separate_vocabs=not is_shared
    )
    config = transformers.MarianConfig(
        vocab_size=sizes[0],
        decoder_vocab_size=sizes[1],
        d_model=32,
        encoder_layers=2,
        decoder_layers=3,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=48,
        decoder_ffn_dim=48,
        max_position_embeddings=128,
        activation_function="swish",
        scale_embedding=is_shared,
        pad_token_id=249,
        decoder_start_token_id=249,
        share_encoder_decoder_embeddings=is_shared,
    )
    model = transformers.MarianMTModel(config)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            noise = 0.2 * torch.randn_like(tensor)
            if "positions" not in name:
                tensor.add_(noise)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
