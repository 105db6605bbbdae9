"""The model file: a portable ONNX graph that its metadata describes (docs/format.md)."""

import json
from dataclasses import asdict
from pathlib import Path

from ddpm_common.hub import download, is_hub_id
from ddpm_core import limits
from ddpm_core.errors import DdpmError, blame, check_number, check_whole, require
from ddpm_core.formats import Stored, migrated, newest_format
from ddpm_core.sampling.fitted import Fitted
from ddpm_core.spec import Spec
from ddpm_inference.model import weights
from ddpm_inference.model.builder import PRODUCER
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.messages import onnx
from ddpm_inference.model.migrations import MIGRATIONS
from ddpm_inference.model.model import BUNDLED_FOLDER, Model, StoredNetwork
from ddpm_inference.model.portable import Portable
from ddpm_inference.model.probe import Probe
from ddpm_inference.model.signature import DENOISER, signatures

BUNDLED = BUNDLED_FOLDER / "fashion-mnist.onnx"
HUB_FILE = "model.onnx"
_KEY = "ddpm-onnx"
STANDALONE_KEY = "ddpm-onnx-standalone"
_PLAIN_ATTRIBUTES = {
    getattr(onnx.AttributeProto, kind) for kind in ("INT", "INTS", "FLOAT", "STRING")
}


def _described(network: StoredNetwork) -> Stored:
    layers = [vars(layer) | {"weights": list(layer.weights)} for layer in network.layers]
    return {"layers": layers, "probe": asdict(network.probe)}


def file_content(model: Model) -> bytes:
    """The denoiser's graph, which also carries the weights of the codec's networks."""
    writer = Portable(model.denoiser.signature, model.denoiser.layers)
    of_codec = {name: each for name, each in model.networks.items() if name != DENOISER}
    for name, network in of_codec.items():
        for layer in network.layers:
            for role, weight in layer.weights.items():
                # ONNX Runtime warns of each weight that no node reads.
                writer.node("Shape", writer.node.constant(weight, f"{name}.{layer.name}.{role}"))
    metadata = {
        "format": newest_format(MIGRATIONS),
        "spec": model.spec.to_dict(),
        **_described(model.denoiser),
        "codec_networks": {name: _described(each) for name, each in of_codec.items()},
        "tables": [each.to_dict() for each in model.fitted],
    }
    answer = writer.write()
    weights.compact(writer.node)
    graph, _ = writer.node.finish(answer, apart=False)
    graph.metadata_props.add(key=_KEY, value=json.dumps(metadata, separators=(",", ":")))
    return graph.SerializeToString()


def _is_converted(model: onnx.ModelProto) -> bool:
    """ONNX Runtime's quantiser signs its work, and its optimiser adds sets of operators."""
    resigned = model.producer_name != PRODUCER
    return resigned or len(model.opset_import) > 1 or weights.were_halved(model.graph)


def _parse(path: Path) -> onnx.ModelProto:
    """The file's graph, checked to name no other file and only standard operators."""
    require(path.stat().st_size < 2**31, "it is over ONNX's limit of 2 GiB")
    content = path.read_bytes()
    require(
        not content.startswith(b"version https://git-lfs"),
        "it is a Git LFS pointer; run git lfs pull",
    )
    try:
        model = onnx.ModelProto.FromString(content)
    except Exception as error:
        raise DdpmError("it is cut short or is not an ONNX file") from error
    graph = model.graph
    require(graph.node, "it is empty or is not an ONNX file")
    keys = {entry.key for entry in model.metadata_props}
    require(
        STANDALONE_KEY not in keys,
        "it is a standalone file, which any ONNX runtime runs by itself; "
        "give the model that it was made from",
    )
    require(_KEY in keys, "ddpm-export did not write it, or it is cut short")
    require(
        not _is_converted(model),
        "another tool has converted it; for a smaller file, give the original to "
        "ddpm-export --weights fp16 or --weights int8",
    )
    require(
        not (model.functions or graph.sparse_initializer)
        and all(
            each.data_location == onnx.TensorProto.DEFAULT and not each.external_data
            for each in graph.initializer
        )
        and all(
            not node.domain and {a.type for a in node.attribute} <= _PLAIN_ATTRIBUTES
            for node in graph.node
        ),
        "it refers to other files, or holds operators that ddpm-export does not write",
    )
    return model


def _layers(
    entries: list[Stored], tensors: dict[str, onnx.TensorProto], prefix: str
) -> list[Layer]:
    check_whole("the number of layers", len(entries), 1, limits.LAYERS)
    layers = []
    for entry in entries:
        name, inputs, shape = entry["name"], tuple(entry["inputs"]), tuple(entry["shape"])
        own = {role: weights.take(tensors, f"{prefix}{name}.{role}") for role in entry["weights"]}
        layers.append(Layer(entry["op"], name, inputs, shape, entry["settings"], own))
    return layers


def _networks(metadata: Stored, spec: Spec, graph: onnx.GraphProto) -> dict[str, StoredNetwork]:
    tensors, networks = {each.name: each for each in graph.initializer}, {}
    for name, signature in signatures(spec).items():
        own = name == DENOISER
        entry = metadata if own else metadata["codec_networks"][name]
        layers = _layers(entry["layers"], tensors, "" if own else f"{name}.")
        require(layers[-1].shape == signature.output_shape, f"the {name} does not fit the spec")
        networks[name] = StoredNetwork(signature, layers, Probe(**entry["probe"]))
    return networks


def _tables(entries: list[Stored], spec: Spec) -> list[Fitted]:
    check_whole("the number of tables", len(entries), 0, limits.TABLES)
    fitted = [Fitted.from_dict(entry) for entry in entries]
    for each in fitted:
        for t in each.table.t[:-1]:
            check_number("a table's timestep", t, 1, spec.schedule.timesteps)
    return fitted


def model_path(source: str | Path) -> Path:
    """A bundled model's name stands for its file, unless a file here has that name."""
    bundled = {each.stem: each for each in BUNDLED_FOLDER.glob("*.onnx")}
    return Path(source) if Path(source).is_file() else bundled.get(str(source), Path(source))


def read_model(source: str | Path | None = None) -> Model:
    """Read a file, a Hub id or a bundled model. With no source, that is Fashion-MNIST."""
    path = BUNDLED if source is None else model_path(source)
    name = path.name
    if source is not None and is_hub_id(source):
        name, path = str(source), download(str(source), [HUB_FILE]) / HUB_FILE
        require(
            path.exists(),
            f"{source} has no {HUB_FILE}; ddpm-export turns a diffusers model into one",
        )
    require(not path.is_dir(), f"{source} is a folder; ddpm-export turns a run into a model file")
    require(path.is_file(), f"{source or path} does not exist")
    with blame(f"{source or path} is not a usable model"):
        model = _parse(path)
        (text,) = (each.value for each in model.metadata_props if each.key == _KEY)
        with blame("its metadata is damaged"):
            metadata = json.loads(text)
            require("format" in metadata, "it names no format")
        metadata = migrated(metadata, MIGRATIONS)
        with blame("its metadata is damaged"):
            spec = Spec.from_dict(metadata["spec"])
            networks = _networks(metadata, spec, model.graph)
            return Model(name, spec, networks, _tables(metadata["tables"], spec), path.absolute())
