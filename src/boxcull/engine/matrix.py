"""Matrix NMS of a batch of score tensors.

A score only falls, and only better boxes lower it. So with a limit on detections, the best few candidates are
enough once the last detection stands above all the others' raw scores.
"""

import numpy as np

from boxcull.engine import dense, flat, neighbours
from boxcull.engine.kept import Kept
from boxcull.inputs import Tensor
from boxcull.kernels.settings import KEEP_ALL, NO_LIMIT, SKIP_NAN_SCORES, Decay, Rule

_FIRST_WANTED = 1024
_GROWTH = 4


def best_lowered(
    scores: Tensor, boxes: np.ndarray, plan: dense.Plan, decay: Decay, floor: float
) -> tuple[Kept, np.ndarray, np.ndarray]:
    """Candidates; the places among them of the detections above `floor`, by image and score; and those scores."""
    limit = plan.rule.limit
    can_cut = limit > 0 and not (plan.thresholds < 0).any()  # a negative score would rise
    wanted = max(_GROWTH * limit, _FIRST_WANTED) if can_cut else NO_LIMIT
    while True:
        only_select = plan._replace(rule=plan.rule._replace(threshold=KEEP_ALL, limit=min(wanted, NO_LIMIT)))
        best = dense.detect((scores,), dense.given_boxes(boxes), only_select)
        images = best.images()
        places, lowered = _lowered(best, images, plan, decay, floor)
        if len(images) < wanted or _is_settled(best, images[places], lowered, wanted, limit, floor):
            return best, places, lowered
        wanted *= _GROWTH


def _lowered(
    best: Kept, images: np.ndarray, plan: dense.Plan, decay: Decay, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    groups, rule = images * plan.scoring.classes + best.labels, plan.rule._replace(class_top_k=NO_LIMIT)
    given = neighbours.Candidates(best.boxes, best.scores, groups, -np.inf, True, rule, SKIP_NAN_SCORES)
    places, lowered = neighbours.decay_at_once(given, decay)
    only_cut = Rule(KEEP_ALL, class_limit=rule.limit)
    picks = flat.suppress(flat.no_boxes(len(places)), lowered, images[places], floor, False, only_cut, SKIP_NAN_SCORES)
    picks = picks[images[places[picks]].argsort(kind="stable")]
    return places[picks], lowered[picks]


def _is_settled(best: Kept, images: np.ndarray, lowered: np.ndarray, wanted: int, limit: int, floor: float) -> bool:
    """Whether in no image a candidate beyond the `wanted` best could be a detection."""
    found = np.bincount(images, minlength=len(best.ends))
    bars = np.full(len(found), floor)
    bars[found == limit] = lowered[found.cumsum()[found == limit] - 1]
    was_cut = np.array(best.counts()) == wanted
    return bool((best.scores[best.ends[was_cut] - 1] < bars[was_cut]).all())
