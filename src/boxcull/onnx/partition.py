"""Dividing a graph into the parts that onnxruntime runs, with vendor nodes between them."""

import graphlib
from collections.abc import Collection
from typing import NamedTuple

from boxcull.errors import InputError
from boxcull.onnx import wiring
from boxcull.onnx.model import Model

_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_CONSTANT = -1  # as a wave: the same in every run, so each part that needs it has a copy to fold


class Wave(NamedTuple):
    """A part of the graph, and the vendor nodes that can run once it has."""

    nodes: list[int]  # positions in the graph
    outputs: list[str]  # that vendor nodes, later parts or the caller need
    vendor_nodes: list[int]


def waves(model: Model, vendor: Collection[int]) -> list[Wave]:
    """Each node runs as early as it can, which hands the fewest tensors on. Nodes that no output needs never run."""
    graph = model.proto.graph
    results = [value.name for value in graph.output]
    reads = {position: wiring.reads(graph.node[position]) for position in wiring.needed_for(graph, results)}
    made_by = wiring.producers(graph)
    wave_of = _wave_numbers(model, reads, vendor)
    fed = {value.name for value in graph.input} - wiring.weight_names(graph)

    # Dictionaries, as sets that keep their order.
    handed_on: list[dict[str, None]] = [{} for _ in range(max(wave_of.values(), default=0) + 1)]

    def hand_on(name: str) -> None:
        if name not in made_by:
            handed_on[0][name] = None
        elif made_by[name] not in vendor:
            handed_on[max(wave_of[made_by[name]], 0)][name] = None

    for name in results:
        hand_on(name)
    for position, names in reads.items():
        for name in names:
            from_earlier_part = name in made_by and _CONSTANT < wave_of[made_by[name]] < wave_of[position]
            if from_earlier_part or (position in vendor and name not in fed):
                hand_on(name)

    found = []
    known: set[str] = set()
    for number, outputs in enumerate(handed_on):
        vendor_nodes = [position for position in vendor if wave_of.get(position) == number]
        found.append(Wave(wiring.needed_for(graph, outputs, known), list(outputs), vendor_nodes))
        known.update(name for name in outputs if name in made_by and wave_of[made_by[name]] != _CONSTANT)
        known.update(name for position in vendor_nodes for name in graph.node[position].output)
    return found


def _wave_numbers(model: Model, reads: dict[int, list[str]], vendor: Collection[int]) -> dict[int, int]:
    """For each node, the most vendor nodes that lie on a path to it."""
    graph = model.proto.graph
    made_by, weights = wiring.producers(graph), wiring.weight_names(graph)
    sources = {position: [made_by[name] for name in names if name in made_by] for position, names in reads.items()}
    try:
        order = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError:
        raise InputError(f"{model.name} must be a graph without cycles, got a node that needs its own output") from None
    wave_of: dict[int, int] = {}
    for position in order:
        varies = (
            position in vendor
            or graph.node[position].op_type.startswith(_RANDOM)
            or any(name not in made_by and name not in weights for name in reads[position])
        )
        after = [wave_of[source] + (source in vendor) for source in sources[position]]
        wave_of[position] = max([0 if varies else _CONSTANT, *after])
    return wave_of
