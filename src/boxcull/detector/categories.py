"""COCO's classes, and from a model's labels to the category ids of an annotation file."""

from collections.abc import Mapping, Sequence

from boxcull.errors import InputError

UNUSED = "???"
#: By category id - 1, as TensorFlow's models number them. Ten ids were never given out.
COCO_90 = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "???", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "???", "backpack", "umbrella", "???", "???", "handbag", "tie", "suitcase",
    "frisbee", "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard",
    "surfboard", "tennis racket", "bottle", "???", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana",
    "apple", "sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
    "potted plant", "bed", "???", "dining table", "???", "???", "toilet", "???", "tv", "laptop", "mouse", "remote",
    "keyboard", "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "???", "book", "clock", "vase",
    "scissors", "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip
#: In the order of their ids, as most other models number them.
COCO_80 = tuple(name for name in COCO_90 if name != UNUSED)

_COCO_CATEGORIES = {at + 1: name for at, name in enumerate(COCO_90) if name != UNUSED}
_DARKNET_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
}


def _key(name: str) -> str:
    plain = "".join(name.casefold().replace("_", " ").split())
    return _DARKNET_SPELLINGS.get(plain, plain)


def _by_name(class_names: Sequence[str], categories: Mapping[int, str]) -> dict[int, int]:
    """For names that stand for just one category."""
    ids: dict[str, list[int]] = {}
    for category, name in categories.items():
        ids.setdefault(_key(name), []).append(category)
    found = (ids.get(_key(name), []) for name in class_names)
    return {label: matches[0] for label, matches in enumerate(found) if len(matches) == 1}


def category_ids(
    class_names: Sequence[str] | None, num_classes: int | None, categories: Mapping[int, str] | None = None
) -> dict[int, int] | None:
    """The category id of each label that has one.

    With an annotation file's `categories`, names are matched. Where that leaves some out, and there are as many classes
    as categories, label i takes the i-th smallest id, if no matched name says otherwise. Without `categories`, COCO's
    80 classes get COCO's ids, and any other model gets None.
    """
    matched = _by_name(class_names or (), _COCO_CATEGORIES if categories is None else categories)
    if categories is None:
        return matched if len(set(matched.values())) == len(_COCO_CATEGORIES) else None
    if len(categories) == num_classes:
        in_order = dict(enumerate(sorted(categories)))
        if matched.items() <= in_order.items():
            return in_order
    if not matched:
        named = f"names such as {class_names[0]!r}" if class_names else "no names"
        raise InputError(
            f"the model's classes cannot be matched to the {len(categories)} categories of the annotations: "
            f"it has {num_classes or 'an unknown number of'} classes, with {named}. Give class names that match"
        )
    return matched
