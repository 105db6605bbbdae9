"""Any step of a plan as one graph, and the numbers that make it each step in turn.

The sampling loop itself runs on symbols. Its steps differ only in their numbers, so each number
that it uses is read from a row, and the rows are recorded as it goes.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import Any, Self

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.errors import require
from ddpm_core.network import Inputs, Network
from ddpm_core.sampling.execution import denoiser_for
from ddpm_core.sampling.loop import Table, run
from ddpm_core.sampling.plan import Plan
from ddpm_inference.model.builder import Graph
from ddpm_inference.model.model import Model
from ddpm_inference.model.portable import Portable
from ddpm_inference.model.signature import DENOISER
from ddpm_inference.standalone.symbols import Symbol

_ANY_GUIDANCE = math.nan
"""Stands for the guidance, which the graph takes as an input of its own."""
_NEXT_TO_NOTHING = 1e-300
"""Makes the loop add its noise, with a weight that is 0 in float32."""


class _Recorder(Graph):
    """Keeps a step's operators and numbers. With a `target`, it writes the step there too."""

    def __init__(self, target: Graph | None, names: Mapping[str, str]) -> None:
        self.target, self.names = target, names
        self.operators: list[str] = []
        self.numbers: list[float] = []

    def constant(self, value: Any, name: str | None = None, floats: Any = None) -> str:
        number = np.asarray(value).item()
        if math.isnan(number):
            return self.names.get("guidance", "")
        self.numbers.append(number)
        return self("Gather", self.names.get("numbers"), len(self.numbers) - 1)

    def __call__(self, op: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        self.operators.append(op)
        return self.target(op, *inputs, **attributes) if self.target else ""


@dataclass(frozen=True)
class Stepper:
    """The step of a model's plans. Its graph reads these values:

    x         the state
    guesses   the last `memory` guesses x̂_0, newest first along a first axis; zeros at the start
    numbers   the step's row of `numbers`
    z         fresh noise, if it is `noisy`
    guidance  if it is `guided`, with `copies`: 2 if guidance acts in this step, or else 1
    label, given   as the network takes them
    """

    model: Model
    memory: int
    guided: bool
    noisy: bool
    rules: type[Portable] = Portable
    """By which its network is written."""

    @classmethod
    def for_tables(cls, model: Model, tables: Sequence[Table], guided: bool) -> Self:
        """The simplest that can take the steps of all these tables."""
        memory = max(table.guesses.shape[1] for table in tables)
        return cls(model, memory, guided, any(table.noise.any() for table in tables))

    def write(self, plan: Plan, graph: Graph, names: Mapping[str, str]) -> tuple[str, str]:
        """Returns the names of the next x and guesses. `names` has the graph's for those above."""
        _, x, guess = next(self._trace(plan, graph, names))
        older = graph("Slice", names["guesses"], [0], [self.memory - 1])
        newest = graph("Unsqueeze", guess, [0])
        return x, graph("Concat", newest, older, axis=0) if self.memory > 1 else newest

    def numbers(self, plan: Plan) -> Array:
        """A row for each step."""
        steps = [recorder for recorder, _, _ in self._trace(plan, None, {})]
        require(
            all(each.operators == steps[0].operators for each in steps),
            "this model's steps differ in kind, so they cannot be written as one graph",
        )
        return np.array([each.numbers for each in steps], np.float32)

    def _trace(
        self, plan: Plan, graph: Graph | None, names: Mapping[str, str]
    ) -> Iterator[tuple[_Recorder, str, str]]:
        recorder, blank = _Recorder(None, {}), np.zeros((1, 1, 1, 1), np.float32)
        x, z = Symbol(recorder, "", blank), Symbol(recorder, "", blank)
        plan = _one_picture(plan, _ANY_GUIDANCE if self.guided else 1)
        denoiser = denoiser_for(plan, self._network(), range(1))
        symbols: Any = x, repeat(z)
        steps = run(self._uniform(plan.table), denoiser, *symbols)
        history: deque[Any] = deque(maxlen=self.memory - 1)
        for step in islice(steps, self.memory - 1):
            x = step.x  # type: ignore[assignment]
            history.appendleft(step.x0)
        for _ in range(len(plan.table)):
            # What the loop carries over becomes the inputs of a step that stands alone.
            recorder = _Recorder(graph, names)
            carried = [(x, names.get("x", "")), (z, names.get("z", ""))]
            for age, guess in enumerate(history):
                carried.append((guess, recorder("Gather", names.get("guesses"), age)))
            for symbol, name in carried:
                symbol.graph, symbol.name = recorder, name
            taken: Any = next(steps)
            x = taken.x
            history.appendleft(taken.x0)
            yield recorder, x.name, taken.x0.name

    def _uniform(self, table: Table) -> Table:
        """With steps that are all alike, after some that serve only to fill the loop's memory."""
        before, unused = (self.memory - 1, 0), (0, self.memory - table.guesses.shape[1])
        return replace(
            table,
            t=np.pad(table.t, before, "edge"),
            state=np.pad(table.state, before),
            guesses=np.pad(table.guesses, [before, unused]),
            noise=np.pad(np.maximum(table.noise, _NEXT_TO_NOTHING * self.noisy), before),
        )

    def _network(self) -> Network:
        def predict(inputs: Inputs) -> Any:
            x: Any = inputs["x"]
            t, graph = x.graph.constant(inputs["t"][0]), x.graph.target
            return replace(x, name=self._ask(graph, x.name, t, x.graph.names) if graph else "")

        return predict

    def _ask(self, graph: Graph, x: str, t: str, names: Mapping[str, str]) -> str:
        """Guidance compares two answers. With one copy, the first stands for both."""
        spec, count = self.model.spec, graph("Shape", names["x"], end=1)
        told = {name: names[name] for name in self.model.denoiser.signature.others if name != "t"}
        inputs = {"x": x, **told}
        if self.guided and not spec.autoguided:  # x holds each picture twice
            without = told | {"label": graph("Expand", [spec.no_class], count)}
            inputs |= {name: graph("Concat", told[name], without[name], axis=0) for name in told}
            rows = graph("Mul", count, names["copies"])
            inputs = {name: graph("Slice", each, [0], rows) for name, each in inputs.items()}
        inputs["t"] = graph("Expand", t, graph("Shape", inputs["x"], end=1))
        stored = self.model.denoiser
        answer = self.rules(stored.signature, stored.layers).inlined(graph, DENOISER, inputs)
        if not self.guided:
            return answer
        axis, size = (1, [spec.channels]) if spec.autoguided else (0, count)
        end = graph("Mul", size, names["copies"])
        first = graph("Slice", answer, [0], size, [axis])
        last = graph("Slice", answer, graph("Sub", end, size), end, [axis])
        return graph("Concat", first, last, axis=axis)


def copies(plan: Plan) -> Array:
    """The answers about a picture that each step uses: two where guidance acts."""
    return np.array([1 + (plan.guidance_at(t) != 1) for t in plan.table.t[:-1]], np.int64)


def _one_picture(plan: Plan, guidance: float) -> Plan:
    """The graph adds the condition itself, and a state of one tile needs no tiling."""
    spec = replace(plan.spec, given=None)
    return replace(plan, spec=spec, settings={**plan.settings, "guidance": guidance}, classes=(0,))
