"""Reads JSON Lines, Parquet and TMX files as flat records of named values."""

import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from fairseq_umt.errors import InputError
from fairseq_umt.text.readers import open_binary, read_lines

Record = Mapping[str, object]

_PARQUET_BATCH_SIZE = 1024
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_TMX_CODE_TAGS = {"bpt", "ept", "it", "ph", "ut"}  # contain the original document's markup


def read_jsonl(path: Path) -> Iterator[Record]:
    """Yields the object on each non-blank line. A nested field is named like `translation.de`."""
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}: line {line_number} is not a JSON object; JSON Lines has one on each "
                "line, and `jq -c '.[]'` converts an array"
            )
        yield _flatten_record(record)


def read_parquet(path: Path) -> Iterator[Record]:
    """Yields each row. A field of a struct is named like `translation.de`."""
    from pyarrow.parquet import ParquetFile  # slow to import

    with open_binary(path) as stream:
        for batch in ParquetFile(stream).iter_batches(_PARQUET_BATCH_SIZE, use_threads=False):
            yield from map(_flatten_record, batch.to_pylist())


def read_tmx(path: Path, column_names: Collection[str]) -> Iterator[Record]:
    """Yields the segments of each translation unit, keyed by language.

    A key is the primary subtag, such as `de`, unless `column_names` has the whole tag, such as
    `de-CH`. No DTD is fetched, and a file that declares entities is rejected.
    """
    full_tags = {name.casefold().replace("_", "-"): name for name in column_names}
    with open_binary(path) as stream:
        ancestors: list[Element] = []
        try:
            for event, element in iterparse(stream, events=("start", "end")):
                if event == "start":
                    ancestors.append(element)
                    continue
                ancestors.pop()
                if _get_local_name(element) == "tu" and ancestors:
                    yield _read_translation_unit(element, full_tags)
                    ancestors[-1].remove(element)  # keeps memory use constant
        except DefusedXmlException:
            raise InputError(f"{path}: declares XML entities, which are not supported") from None
        except ParseError as error:
            raise InputError(f"{path}: is not valid TMX ({error})") from None


def _read_translation_unit(unit: Element, full_tags: Mapping[str, str]) -> Record:
    record: dict[str, str] = {}
    for variant in unit.iterfind("{*}tuv"):
        tag = variant.get(_XML_LANG, variant.get("lang", "")).casefold().replace("_", "-")
        for segment in variant.iterfind("{*}seg"):
            record.setdefault(full_tags.get(tag, tag.split("-")[0]), _extract_text(segment))
    return record


def _extract_text(element: Element) -> str:
    if _get_local_name(element) in _TMX_CODE_TAGS:
        return ""
    children = (_extract_text(child) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(children)


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _flatten_record(record: Record, prefix: str = "") -> Record:
    flat: dict[str, object] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat.update(_flatten_record(value, f"{prefix}{name}."))
        else:
            flat[prefix + name] = value
    return flat
