"""The Python interface: a model on a device."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from PIL import Image

from ddpm_common.parameters import spelled_out
from ddpm_core import limits
from ddpm_core.arrays import Array
from ddpm_core.diffusion.noise import draw_labels, slerp, start_noise
from ddpm_core.errors import check_number, check_whole, require
from ddpm_core.images.opening import Picture
from ddpm_core.images.pixels import Images, to_image
from ddpm_core.network import Network
from ddpm_core.progress import Report, silent
from ddpm_core.sampling import answers, execution, inversion
from ddpm_core.sampling.execution import Step
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.resolution import random_seed
from ddpm_core.sampling.settings import Settings, Whole
from ddpm_inference.backends.devices import Device
from ddpm_inference.backends.engine import Engine
from ddpm_inference.backends.gpu import GpuEngine
from ddpm_inference.model.file import read_model
from ddpm_inference.model.model import Model
from ddpm_inference.model.signature import DENOISER
from ddpm_inference.request import Request, plan_request, read_edit
from ddpm_inference.standalone.resident import ResidentLoop

SEQUENCE_COUNT = 8
"""Pictures in an interpolation or a forward process."""
MEAN_COUNT = 8


class Pipeline:
    """Draws and edits pictures. Threads can share one, and processes can fork or pickle it."""

    def __init__(self, model: Model, device: str = "auto", precision: str = "auto") -> None:
        self.model, self.spec = model, model.spec
        self._device = Device(model.networks, device, precision)
        self._device.engine(DENOISER)
        self._resident = ResidentLoop(model)
        self.codec = model.spec.codec.with_networks(self._device.network)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self._device.name, self._device.precision)

    @classmethod
    def load(
        cls, model: str | Path | None = None, device: str = "auto", precision: str = "auto"
    ) -> Self:
        """Open a model file, a Hub id or a bundled model. With none, that is fashion-mnist."""
        return cls(read_model(model), device, precision)

    @spelled_out
    def sample(
        self, n: int | None = None, *, batch_size: int | None = None, **request: Unpack[Request]
    ) -> Images:
        """Draw pictures or, given an image, edit it. With no `n`, each class named gets one."""
        return self._images(self.plan(n, **request), batch_size)

    @spelled_out
    def arrays(self, n: int | None = None, **request: Unpack[Request]) -> Array:
        """Like `sample`, but as one (N, H, W, C) array in the data's own type and units."""
        return np.concatenate(list(self.batches(self.plan(n, **request)))).transpose(0, 2, 3, 1)

    @spelled_out
    def mean(self, n: int = MEAN_COUNT, **request: Unpack[Request]) -> tuple[Array, Array]:
        """The mean of `n` answers for the `given` picture, and their spread; each is (H, W, C)."""
        mean, spread = self.mean_and_spread(self.plan(n, **request))
        return mean[0].transpose(1, 2, 0), spread[0].transpose(1, 2, 0)

    @spelled_out
    def denoise(self, n: int | None = None, **request: Unpack[Request]) -> Iterator[Step]:
        """Like `sample`, but yield each step of all the pictures as it happens."""
        return self.steps(self.plan(n, **request))

    @spelled_out
    def interpolate(
        self,
        first: Whole | Picture,
        last: Whole | Picture,
        n: int = SEQUENCE_COUNT,
        **settings: Unpack[Settings],
    ) -> Images:
        """Pictures that lead from one seed to another, or from one picture to another."""
        return self._images(self.plan_interpolation(first, last, n, **settings))

    @spelled_out
    def invert(
        self, image: Picture, *, report: Report = silent, **settings: Unpack[Settings]
    ) -> Array:
        """The noise, (1, C, H, W), that `sample(noise=...)` turns into `image`."""
        self.spec.require_denoiser("invert pictures")
        state = read_edit(self.model, self.codec, image).state
        plan = self.plan(noise=state, **settings)
        _require_whole_ode(plan, "inversion")
        return inversion.invert(plan, self._network(plan, 1), state, report)

    def diffuse(self, image: Picture, t: float, seed: Whole | None = None) -> Image.Image:
        """The forward process: x_t for `image`, with t from 0 to T."""
        (pictures,) = self.forward_process(image, [t], random_seed() if seed is None else seed)
        return to_image(self.codec.show(pictures)[0])

    def forward_process(self, image: Picture, times: list[float], seed: Whole) -> Iterator[Array]:
        """x_t at each of the times, with one noise, as batches of one picture."""
        check_whole("seed", seed, 0, limits.SEED)
        state = read_edit(self.model, self.codec, image).state
        noise = start_noise([int(seed)], self.spec.state_shape)
        for t in times:
            check_number("t", t, 0, self.spec.schedule.timesteps)
            yield self.codec.decode(self.spec.schedule.diffuse(state, noise, t))

    @spelled_out
    def plan(self, n: int | None = None, **request: Unpack[Request]) -> Plan:
        """Check a request and fill in its defaults, without running it."""
        return plan_request(self.model, self.codec, n, request)

    def plan_interpolation(
        self, first: Any, last: Any, n: int, **settings: Unpack[Settings]
    ) -> Plan:
        """The plan behind `interpolate`. Between seeds, the class changes too."""
        check_whole("the number of pictures in an interpolation", n, 2, limits.SEQUENCE)
        seeds = [int(end) for end in (first, last) if isinstance(end, Integral)]
        require(len(seeds) != 1, "give two seeds or two pictures")
        for seed in seeds:
            check_whole("seed", seed, 0, limits.SEED)
        if seeds:
            ends, labels = (
                start_noise(seeds, self.spec.state_shape),
                draw_labels(seeds, self.spec.class_counts),
            )
        else:
            ends, labels = (
                np.concatenate([self.invert(end, **settings) for end in (first, last)]),
                None,
            )
        noise = slerp(ends[0], ends[1], np.linspace(0, 1, n))
        if labels is None or settings.get("class_") is not None:
            plan = self.plan(noise=noise, **settings)
        else:
            label, towards = labels.tolist()
            plan = replace(self.plan(n, **settings), noise=noise, classes=(label,), towards=towards)
        _require_whole_ode(plan, "interpolation")
        return plan

    @property
    def engine(self) -> Engine:
        """What runs the denoising network."""
        return self._device.engine(DENOISER)

    def describe(self, plan: Plan, pictures: int | None = None) -> str:
        """The device and the graph that run this many of a plan's pictures together, or all."""
        return self.engine.describe((pictures or plan.count) * plan.rows_per_picture)

    def steps(self, plan: Plan) -> Iterator[Step]:
        """Run all of a plan's pictures together."""
        return self._steps(plan, self._network(plan, plan.count), range(plan.count))

    def batch_size(self, plan: Plan, asked: int | None = None) -> int:
        """How many of the plan's pictures go through the loop together."""
        if asked is not None:
            check_whole("batch size", asked, 1, limits.BATCH_SIZE)
        return min(plan.count, asked or max(1, self.engine.batch_size // plan.rows_per_picture))

    def answers(
        self, plan: Plan, batch_size: int | None = None, report: Report = silent
    ) -> Iterator[Array]:
        """For a plan with a given picture: the answers, as their codec is still to decode them."""
        size = self.batch_size(plan, batch_size)
        return answers.answers(plan, self._network(plan, size), size, report)

    def mean_and_spread(
        self, plan: Plan, batch_size: int | None = None, report: Report = silent
    ) -> tuple[Array, Array]:
        """Of a plan's answers, each as a batch of one in the data's own units."""
        require(plan.given is not None, "a mean is taken over the answers for a --given picture")
        require(plan.count > 1, "a mean needs at least 2 samples")
        found = self.answers(replace(plan, antithetic=True), batch_size, report)
        mean, deviation = answers.mean_and_deviation(found, self.codec)
        return self.codec.finished(mean), self.codec.spread(deviation)

    def batches(
        self,
        plan: Plan,
        batch_size: int | None = None,
        watch: Callable[[range, Step], None] | None = None,
    ) -> Iterator[Array]:
        """The finished pictures in order, as (N, C, H, W) in the data's own type and units.

        `watch` sees each batch's steps. Two batches are under way at once, so the device has one
        while the host steps, draws noise for or writes the other.
        """
        if plan.given is not None and not watch:
            yield from map(self.codec.finished, self.answers(plan, batch_size))
            return
        size = self.batch_size(plan, batch_size)
        network, wanted = self._network(plan, size), True

        def finish(rows: range) -> Array:
            for step in self._steps(plan, network, rows):
                if not wanted:
                    break
                if watch:
                    watch(rows, step)
            return step.pictures

        pending: deque[Future[Array]] = deque()
        with ThreadPoolExecutor(2, "ddpm-batch") as pool:
            try:
                for start in range(0, plan.count, size):
                    pending.append(pool.submit(finish, range(start, min(start + size, plan.count))))
                    if len(pending) > (start > 0):
                        yield pending.popleft().result()
                yield from (each.result() for each in pending)
            finally:
                wanted = False

    def _steps(self, plan: Plan, network: Network, rows: range) -> Iterator[Step]:
        engine, loop = self.engine, execution.iterates
        if isinstance(engine, GpuEngine) and self._resident.takes(engine, plan, rows):
            loop = partial(self._resident.iterates, engine)
        return (Step(each, plan, rows, self.codec) for each in loop(plan, network, rows))

    def _network(self, plan: Plan, pictures: int) -> Network:
        return self.engine.network(pictures * plan.rows_per_picture)

    def _images(self, plan: Plan, batch_size: int | None = None) -> Images:
        pictures = np.concatenate(list(self.batches(plan, batch_size)))
        return Images.of(self.codec.for_png(pictures))


def _require_whole_ode(plan: Plan, purpose: str) -> None:
    require("start" not in plan.settings, f"{purpose} works on x_T, so it takes no start")
    require(
        not plan.table.noise.any(),
        f"{purpose} needs a sampler that adds no noise, which {plan.table.name} does",
    )
