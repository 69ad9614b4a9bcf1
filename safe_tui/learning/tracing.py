"""A network's body as ONNX, by torch's exporter."""

import logging
import warnings

import onnx
import torch

from safe_tui.learning.networks import load_network
from safe_tui.models.tensors import Tensors
from safe_tui.study.settings import Study


def traced_body(study: Study, weights: Tensors, opset: int) -> onnx.GraphProto:
    """For any number of rows: a table's in double precision, and images in single."""
    data = study.data
    shape, dtype = (
        (data.shape, torch.float32) if data.kind == "image" else ((data.width,), torch.float64)
    )
    body = load_network(study, weights).body.eval().to(dtype)
    body.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it says that torchvision is absent
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about torch's own code
        program = torch.onnx.export(
            body,
            (torch.zeros((2, *shape), dtype=dtype),),
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            opset_version=opset,
            dynamo=True,
            verbose=False,
        )
    assert program
    graph: onnx.GraphProto = program.model_proto.graph
    # The exporter notes where each node came from, with the paths of this machine.
    for each in (*graph.node, *graph.initializer):
        each.ClearField("metadata_props")
        each.ClearField("doc_string")
    return graph
