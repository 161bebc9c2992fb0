"""Which nodes a tensor depends on, and models cut out of a larger one."""

from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING

from boxcull.onnx.model import Model, subgraphs

if TYPE_CHECKING:
    import onnx
else:
    from boxcull.onnx.model import onnx


def reads(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node needs, those that its subgraphs take from outside included."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {name for inner in graph.node for name in inner.output} | weight_names(graph)
        own.update(value.name for value in graph.input)
        used = [name for inner in graph.node for name in reads(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return names


def weight_names(graph: onnx.GraphProto) -> set[str]:
    return {tensor.name for tensor in graph.initializer} | {sparse.values.name for sparse in graph.sparse_initializer}


def producers(graph: onnx.GraphProto) -> dict[str, int]:
    """For each computed tensor, the position of its node."""
    return {name: position for position, node in enumerate(graph.node) for name in node.output if name}


def needed_for(graph: onnx.GraphProto, names: Iterable[str], known: Container[str] = ()) -> list[int]:
    """The positions of the nodes that compute `names` from the inputs, the weights and the `known` tensors."""
    made_by, found, waiting = producers(graph), set(), list(names)
    while waiting:
        name = waiting.pop()
        if name not in known and name in made_by and made_by[name] not in found:
            found.add(made_by[name])
            waiting += reads(graph.node[made_by[name]])
    return sorted(found)


def cut_out(
    model: Model,
    nodes: Sequence[onnx.NodeProto],
    inputs: Iterable[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> Model:
    """A model of just `nodes`, with the weights that they need and the metadata of `model`."""
    source = model.proto.graph
    part = onnx.ModelProto(
        **{
            field.name: value
            for field, value in model.proto.ListFields()
            if field.name not in ("graph", "training_info")
        }
    )
    graph = part.graph
    graph.name, graph.doc_string = source.name, source.doc_string
    used = {name for node in nodes for name in reads(node)} | {value.name for value in outputs}
    inner = {name for node in nodes for name in node.output} - {value.name for value in outputs}
    unused_weights = weight_names(source) - used
    graph.node.extend(nodes)
    graph.input.extend(value for value in inputs if value.name not in unused_weights)
    graph.output.extend(outputs)
    graph.initializer.extend(tensor for tensor in source.initializer if tensor.name in used)
    graph.sparse_initializer.extend(sparse for sparse in source.sparse_initializer if sparse.values.name in used)
    graph.value_info.extend(value for value in source.value_info if value.name in inner)
    return model._replace(proto=part)
