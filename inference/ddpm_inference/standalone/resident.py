"""Running a plan on a GPU one step graph at a time, with the state staying on the device."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.diffusion.noise import step_noise
from ddpm_core.errors import DdpmError, require
from ddpm_core.network import Network
from ddpm_core.progress import log
from ddpm_core.sampling.execution import first_state, iterates
from ddpm_core.sampling.loop import Iterate
from ddpm_core.sampling.plan import Plan
from ddpm_inference.backends.gpu import HALF_TOLERANCE, GpuEngine
from ddpm_inference.backends.thread import GPU_THREAD, attempted
from ddpm_inference.model.model import Model
from ddpm_inference.model.portable import Portable
from ddpm_inference.model.probe import relative_error
from ddpm_inference.standalone.graphs import step_file
from ddpm_inference.standalone.step import Stepper, copies

_TOLERANCE = 1e-3


class _Failure(DdpmError):
    """Of the device or the step graph."""


def _on_gpu[Result](engine: GpuEngine, job: Callable[[], Result]) -> Result:
    result, failure = engine.run(partial(attempted, job))
    if failure:
        raise _Failure(f"{engine.device} failed: {failure.splitlines()[0]}")
    return result


class _Held:
    """Something on the device, which is freed when this is. Only jobs may use its `value`."""

    def __init__(self, engine: GpuEngine, make: Callable[[], Any], owner: object = None) -> None:
        self.engine, self._key, self._owner = engine, object(), owner
        weakref.finalize(self, GPU_THREAD.free, self._key)
        _on_gpu(engine, lambda: GPU_THREAD.held.update({self._key: make()}))

    @property
    def value(self) -> Any:
        return GPU_THREAD.held[self._key]

    def fetch(self, index: int) -> Array:
        """One of the outputs that it holds."""
        return _on_gpu(self.engine, lambda: self.value[index].numpy())


class _Remote:
    """A part of a step's result, which comes to the host only if NumPy asks for it."""

    def __init__(self, outputs: _Held, output: int, rows: Any) -> None:
        self._outputs, self._output, self._rows = outputs, output, rows

    def __array__(self, *_: Any, **__: Any) -> Array:
        found = self._outputs.fetch(self._output)[self._rows]
        require(np.isfinite(found).all(), "the pictures overflowed: the model or noise is damaged")
        return found


def _step(graph: _Held, fed: dict[str, Any], before: _Held | None) -> list[Any]:
    """The next x, guesses and sum, from those `before` or else from those that are fed."""
    session = graph.value.inner
    binding, carried = session.io_binding(), ("x", "guesses")
    for name, value in zip(carried, before.value if before else (), strict=False):
        binding.bind_ortvalue_input(name, value)
    for name, array in fed.items():
        binding.bind_cpu_input(name, np.asarray(array, order="C"))
    for output in session.get_outputs():
        binding.bind_output(output.name, *graph.engine.place)
    session.run_with_iobinding(binding)
    binding.clear_binding_inputs()  # the outputs keep the binding alive
    return binding.get_outputs()


class ResidentLoop:
    """It keeps the step graph that it last used, since each holds the weights."""

    def __init__(self, model: Model) -> None:
        self.model, self._working = model, True
        self._last: tuple[object, _Held] | None = None

    def takes(self, engine: GpuEngine, plan: Plan, rows: range) -> bool:
        """The step graph knows nothing of tiles, masks, blends and learned noise."""
        masked = plan.edit and plan.edit.repaint is not None
        special = plan.spec.given or masked or plan.follows_learned_variance
        calls = len(plan.table) * plan.count // len(rows)
        pays = engine.keeps_state(len(rows) * plan.rows_per_picture, calls)
        return self._working and pays and not special and plan.towards is None

    def iterates(
        self, engine: GpuEngine, plan: Plan, network: Network, rows: range
    ) -> Iterator[Iterate]:
        """If the device fails, the host's loop takes over, on `network`, which can recover."""
        done = 0
        try:
            for iterate in self._iterates(plan, rows, *self._graph(engine, plan, network)):
                if iterate.number == iterate.total:
                    np.asarray(iterate.x)  # a failure shows at the latest when the result is read
                yield iterate
                done += 1
        except _Failure as error:
            self._working, self._last = False, None
            log.warning(f"{error}; the sampler goes on from the host")
            yield from islice(iterates(plan, network, rows), done, None)

    def _graph(self, engine: GpuEngine, plan: Plan, network: Network) -> tuple[Stepper, _Held]:
        """A new one must take a first step as the verified network does."""
        stepper = Stepper.for_tables(self.model, [plan.table], plan.spec.guidance is not None)
        stepper = replace(stepper, rules=engine.rules)
        kind, last = (stepper, plan.settings["clip"]), self._last
        if last and last[0] == kind:
            return stepper, last[1]
        graph = _Held(engine, partial(engine.open_step, step_file(stepper, plan)))
        found = np.asarray(next(self._iterates(plan, range(1), stepper, graph)).x)
        error = relative_error(found, next(iterates(plan, network, range(1))).x)
        if error > (HALF_TOLERANCE if engine.half else _TOLERANCE):
            raise _Failure(f"the step graph is off by {error:.1e} on {engine.device}")
        self._last = kind, graph
        return stepper, graph

    def _iterates(
        self, plan: Plan, rows: range, stepper: Stepper, graph: _Held
    ) -> Iterator[Iterate]:
        x, fresh = first_state(plan, rows), step_noise(plan.seeds(rows), plan.state_shape)
        first = {"x": x, "guesses": np.zeros((stepper.memory, *x.shape), np.float32)}
        always, outputs = plan.spec.condition(plan.labels(rows)), None
        for k, (numbers, asked) in enumerate(zip(stepper.numbers(plan), copies(plan), strict=True)):
            fed: dict[str, Any] = {"numbers": numbers, **always, **({} if k else first)}
            if stepper.guided:
                fed |= {"guidance": np.float32(plan.guidance), "copies": asked}
            if stepper.noisy:
                fed["z"] = next(fresh) if plan.table.noise[k] else np.zeros_like(x)
            outputs = _Held(graph.engine, partial(_step, graph, fed, outputs), graph)
            if stepper.rules is not Portable and not np.isfinite(outputs.fetch(2)):
                raise _Failure("fp16 overflowed in the step graph")
            remote: Any = _Remote(outputs, 0, ...), _Remote(outputs, 1, 0)
            yield Iterate(k + 1, len(plan.table), float(plan.table.t[k + 1]), *remote)
