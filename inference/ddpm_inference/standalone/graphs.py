"""The whole sampler as one graph, and its step and its codec as two, for a page that animates."""

import json
from typing import Any

import numpy as np

from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.given import Given
from ddpm_core.errors import require
from ddpm_core.network import Inputs
from ddpm_core.sampling.plan import Plan
from ddpm_core.spec import Spec
from ddpm_inference.model import weights
from ddpm_inference.model.builder import Graph, declared, element_type, model_of
from ddpm_inference.model.file import STANDALONE_KEY
from ddpm_inference.model.messages import onnx
from ddpm_inference.model.model import Model
from ddpm_inference.model.portable import Portable
from ddpm_inference.standalone.step import Stepper, copies
from ddpm_inference.standalone.symbols import Symbol


def check_writable_as_graph(spec: Spec) -> None:
    reason = spec.codec.needs_python
    require(not reason, f"this model {reason}, which a graph cannot do; it runs only in Python")


def _floats(codec: Codec) -> type:
    """Doubles only where float32 cannot hold the pictures, since many runtimes lack them."""
    return np.float32 if np.can_cast(codec.of_pixels.dtype, np.float32) else np.float64


def _symbol(graph: Graph, name: str, shape: tuple[int, ...], floats: type = np.float32) -> Any:
    return Symbol(graph, name, np.zeros((1, *shape), np.float32)).cast(floats)


def _codec(model: Model, graph: Graph) -> Codec:
    def answer(name: str, inputs: Inputs) -> Any:
        x: Any = inputs["x"]
        stored = model.networks[name]
        result = Portable(stored.signature, stored.layers).inlined(graph, name, {"x": x.name})
        return _symbol(graph, result, stored.signature.output_shape)

    return model.spec.codec.with_networks(lambda name: lambda inputs: answer(name, inputs))


def given_shape(spec: Spec, given: Given) -> tuple[int, int, int]:
    """The height, width and channels of the picture whose answer is one tile."""
    return spec.height // given.factor, spec.width // given.factor, given.channels


def _encoded(graph: Graph, spec: Spec, given: Given) -> Any:
    height, width, _ = shape = given_shape(spec, given)
    pictures = _symbol(graph, "given", shape, _floats(given.codec)).transpose(0, 3, 1, 2)
    values: Any = given.codec.encode(pictures)
    values = values.cast(np.float32)
    if given.factor == 1:
        return values
    return given.enlargement(height).T @ values @ given.enlargement(width)


def _loop(model: Model, plan: Plan, graph: Graph, condition: dict[str, str]) -> str:
    """The finished state. The network is in the loop's body, so its weights are stored once."""
    require(not plan.table.noise.any(), f"the {plan.table.name} sampler needs fresh noise")
    asked = copies(plan)
    stepper = Stepper.for_tables(model, [plan.table], guided=bool(asked.max() > 1))
    body, state = Graph("step."), ("N", *plan.spec.state_shape)
    names = {"x": "x", "guesses": "guesses", "numbers": body("Gather", stepper.numbers(plan), "k")}
    if stepper.guided:
        names["guidance"] = body.constant(float(plan.guidance))
        names["copies"] = body("Gather", asked, "k")
    x, guesses = stepper.write(plan, body, names | condition)
    carried: dict[str, Any] = {
        "going": (bool,),
        "x": ("float32", *state),
        "guesses": ("float32", stepper.memory, *state),
    }
    weights.compact(body)
    closed = body.closed(
        [declared("k", "int64"), *(declared(name, *kind) for name, kind in carried.items())],
        [
            (result, declared(f"next_{name}", *kind))
            for result, (name, kind) in zip(("going", x, guesses), carried.items(), strict=True)
        ],
    )
    shape = graph("Concat", [stepper.memory], graph("Shape", "noise"), axis=0)
    zeros = graph("Expand", 0.0, shape)
    inputs = graph.constant(len(plan.table)), graph.constant(True), "noise", zeros
    loop = onnx.NodeProto(op_type="Loop", input=inputs, output=["last_x", "last_guesses"])
    loop.attribute.add(name="body", type="GRAPH", g=closed)
    graph.nodes.append(loop)
    return "last_x"


def standalone_file(model: Model, plan: Plan) -> bytes:
    """From noise to finished pictures, with the plan's table, guidance and clipping."""
    spec, graph, condition = model.spec, Graph(), {}
    check_writable_as_graph(spec)
    inputs = [declared("noise", "float32", "N", *spec.state_shape)]
    if spec.classes:
        condition["label"] = "label"
        inputs.append(declared("label", "int64", "N"))
    if spec.given:
        given = _encoded(graph, spec, spec.given)
        condition["given"] = given.name
        dtype = spec.given.codec.of_pixels.dtype
        inputs.append(declared("given", dtype, "N", *given_shape(spec, spec.given)))
    values = _symbol(graph, _loop(model, plan, graph, condition), spec.state_shape)
    if spec.given:
        values = spec.given.to_values(values, given)
    pictures: Any = _codec(model, graph).finished(values.cast(_floats(spec.codec)))
    pictures = pictures.transpose(0, 2, 3, 1)
    dtype = pictures.example.dtype
    images = graph("Cast", pictures.name, to=element_type(dtype))
    weights.compact(graph)
    output = declared("images", dtype, "N", *pictures.shape[1:])
    file = model_of(graph.closed(inputs, [(images, output)]))
    settings = {name: value for name, value in plan.settings.items() if name != "seed"}
    about = {"model_id": model.identity, "classes": spec.classes, **settings}
    file.metadata_props.add(key=STANDALONE_KEY, value=json.dumps(about))
    return file.SerializeToString()


def step_file(stepper: Stepper, plan: Plan) -> bytes:
    """One step, from the values that `Stepper` names to `next_x` and `next_guesses`.

    A third output, the `sum` of `next_x`, shows an overflow to a host that reads nothing else.
    """
    spec, graph = stepper.model.spec, Graph()
    state = "float32", "N", *spec.state_shape
    kinds: dict[str, Any] = {"x": state, "guesses": ("float32", stepper.memory, *state[1:])}
    kinds["numbers"] = "float32", stepper.numbers(plan).shape[1]
    kinds |= {"z": state} if stepper.noisy else {}
    kinds |= {"label": ("int64", "N")} if spec.classes else {}
    kinds |= {"guidance": ("float32",), "copies": ("int64",)} if stepper.guided else {}
    x, guesses = stepper.write(plan, graph, {name: name for name in kinds})
    weights.compact(graph)
    outputs = (
        (x, declared("next_x", *state)),
        (guesses, declared("next_guesses", *kinds["guesses"])),
        (graph("ReduceSum", x, keepdims=0), declared("sum", "float32")),
    )
    inputs = [declared(name, *kind) for name, kind in kinds.items()]
    return model_of(graph.closed(inputs, outputs)).SerializeToString()


def screen_file(model: Model) -> bytes:
    """From a state `x` to (N, H, W, C) bytes for a screen, as floats: `noisy` and `finished`."""
    check_writable_as_graph(model.spec)
    graph, shape = Graph(), model.spec.state_shape
    codec, x, outputs = _codec(model, graph), _symbol(graph, "x", shape), []
    for name, decode in (("noisy", codec.decode), ("finished", codec.finished)):
        shown: Any = codec.show(decode(x)).transpose(0, 2, 3, 1)
        outputs.append((shown.name, declared(name, "float32", "N", *shown.shape[1:])))
    weights.compact(graph)
    inputs = [declared("x", "float32", "N", *shape)]
    return model_of(graph.closed(inputs, outputs)).SerializeToString()
