"""The names of corpus formats, and the check that structured text is not read as prose."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairseq_umt.errors import InputError

LINE_FORMATS = "auto", "plain", "paragraphs", "bucc"
RECORD_FORMATS = "tsv", "csv", "jsonl", "parquet", "tmx"

_COMPRESSION_SUFFIX = re.compile(r"\.(gz|xz|bz2|zst)$")
_FORMAT_BY_SUFFIX = {f".{name}": name for name in RECORD_FORMATS} | {
    ".json": "jsonl",
    ".ndjson": "jsonl",
}
_BUCC_LINE = re.compile(r"[\w-]+-\d+\t[^\t]*$")
_XML_START = re.compile(r"\s*<(\?xml|!DOCTYPE|(tmx|xliff|html|srcset|refset|tstset|doc)[\s>])")
_JSON_DOCUMENT_START = re.compile(r'\s*(\[\s*[{\[]\s*"|\[\s*"[^"\n]*"\s*[,\]]|\{\s*\n\s*")')
# The pattern of a typical line, what such lines contain, and the format that reads them.
_STRUCTURED_LINES = (
    (re.compile(r'\s*\{\s*"[^"]*"\s*:'), "JSON Lines", "jsonl"),
    (re.compile(r'[^\s,;"]{0,80}\d[^\s,;"]{0,80}\t[^\t]*$'), "ids and sentences", "bucc"),
    (re.compile(r"\s*\S[^\t]*\t\s*\S"), "tab-separated columns", "tsv"),
    (re.compile(r'"?[\w-]*\d"?[,;]("|[^\W\d])|"[^"]*"[,;]"'), "comma-separated columns", "csv"),
)
_MAX_MATCHED_CHARACTERS = 2000


def get_extension_format(path: Path) -> str:
    """Returns the format that the extension of `path` names, or `auto`. Compression is ignored."""
    name = _COMPRESSION_SUFFIX.sub("", path.name.lower())
    return _FORMAT_BY_SUFFIX.get(Path(name).suffix, "auto")


def has_bucc_ids(head: Sequence[str]) -> bool:
    """Whether most of the lines `head` start with an id such as `de-000123` and a tab."""
    return _matches_majority(_BUCC_LINE, head)


def reject_structured_text(path: Path, head: Sequence[str]) -> None:
    """Raises `InputError` if `head`, the first lines of `path`, is markup or a table."""

    def build_error(content: str, remedy: str) -> InputError:
        return InputError(
            f"{path}: contains {content}; {remedy}, or --format {path}=plain if it is prose"
        )

    start = "\n".join(head[:20])[:_MAX_MATCHED_CHARACTERS]
    if _XML_START.match(start):
        if "<tmx" in start:
            raise build_error("TMX", f"pass --format {path}=tmx")
        raise build_error("XML other than TMX", "pass its extracted text")
    if _JSON_DOCUMENT_START.match(start):
        raise build_error("JSON", "pass it as JSON Lines (`jq -c '.[]'`) with --format jsonl")
    for pattern, content, format_name in _STRUCTURED_LINES:
        if _matches_majority(pattern, head):
            raise build_error(content, f"pass --format {path}={format_name}")


def _matches_majority(pattern: re.Pattern[str], head: Sequence[str]) -> bool:
    lines = [line[:_MAX_MATCHED_CHARACTERS] for line in head if line.strip()]
    return sum(pattern.match(line) is not None for line in lines) > len(lines) / 2
