"""Template captions, built from a sample's conditions and labels."""

from collections import Counter
from collections.abc import Iterable, Mapping

from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.dataset.records import ImageRecord

_MAX_RANGE_M = 25
_IRREGULAR_PLURALS = {"person": "people", "bus": "buses"}


def _format_class_name(class_name: str, count: int) -> str:
    noun = class_name if count == 1 else _IRREGULAR_PLURALS.get(class_name, f"{class_name}s")
    return noun.replace("_", " ")


# The words, other than numerals, of the object list in a caption.
OBJECT_COUNT_WORDS = {"with", "and"} | {
    word for name in OBJECT_CLASSES for count in (1, 2) for word in _format_class_name(name, count).split()
}


def build_template_caption(
    conditions: Mapping[str, str],
    image_records: Iterable[ImageRecord],
    is_indoors: bool = False,
    prompt: str | None = None,
) -> str:
    """Returns a caption such as "street, night, rain, with 3 cars and 1 person", followed by `prompt`.

    It has the time in `conditions`, the weather unless `is_indoors`, and the nearby objects in `image_records`.
    An object of unknown range counts unless it is an ignore region.
    """
    if is_indoors:
        clauses = ["garage", conditions.get("time")]
    else:
        clauses = ["street", conditions.get("time"), conditions.get("weather")]
    clauses += [_format_object_list(image_records), prompt]
    return ", ".join(filter(None, clauses))


def _format_object_list(image_records: Iterable[ImageRecord]) -> str | None:
    nearby_objects = {
        (label.class_name, label.instance)
        for image_record in image_records
        for label in image_record.labels
        if (not label.ignore if label.range_m is None else label.range_m < _MAX_RANGE_M)
    }
    counts = Counter(class_name for class_name, _ in nearby_objects)
    phrases = [f"{counts[name]} {_format_class_name(name, counts[name])}" for name in OBJECT_CLASSES if counts[name]]
    if not phrases:
        return None
    if len(phrases) == 1:
        return f"with {phrases[0]}"
    return f"with {', '.join(phrases[:-1])} and {phrases[-1]}"
