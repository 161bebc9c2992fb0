"""The settings of multiclass NMS that Paddle's ONNX exporter spells out around a NonMaxSuppression node."""

from typing import Any

from boxcull.onnx import graph, wiring


def with_surroundings(node: graph.NmsNode, model: graph.Model) -> graph.NmsNode:
    """`node` with `keep_top_k`, `background_label` and `normalized` where they show, and its boxes before any +1."""
    main = model.proto.graph
    made_by = {name: main.node[position] for name, position in wiring.producers(main).items()}

    def sources(name: str, *operators: str) -> list[str]:
        """The inputs at the far end of a chain of `operators` that leads to `name`; none if there is no such chain."""
        names = [name]
        for operator in operators:
            if not names or names[0] not in made_by or made_by[names[0]].op_type != operator:
                return []
            names = list(made_by[names[0]].input)
        return names

    settings: dict[str, Any] = {}
    after = set(node.outputs)
    for step in main.node:
        if not after.intersection(step.input):
            continue
        after.update(step.output)
        if step.op_type == "ReduceMin":  # of the number of boxes and the limit
            if len(counts := sources(step.input[0], "Concat") or sources(step.input[0], "Cast", "Concat")) == 2:
                settings.setdefault("keep_top_k", graph.constant(model, counts[1]))
        elif step.op_type == "NonZero":  # of the labels, less the background's
            difference = sources(step.input[0], "Sub")
            settings.setdefault("background_label", graph.constant(model, difference[1]) if difference else 0)

    sides, boxes = sources(node.boxes, "Concat"), node.boxes
    if len(sides) == 4 and (split := sources(sides[0], "Split")):
        far, columns = [sources(side, "Add") for side in sides[2:]], list(made_by[sides[0]].output)
        is_same_box = all(far) and [*sides[:2], *(terms[0] for terms in far)] == columns
        if is_same_box and all(graph.constant(model, terms[1]) == 1 for terms in far):
            settings["normalized"], boxes = False, split[0]
    whole = {name: int(value) for name, value in settings.items() if value is not None}
    return node._replace(settings=node.settings | whole, boxes=boxes)
