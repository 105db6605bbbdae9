from dataclasses import replace

import numpy as np
import pytest

from ddpm_core.errors import DdpmError
from ddpm_core.sampling.execution import denoiser_for, iterates
from ddpm_core.sampling.plan import Edit
from ddpm_core.sampling.resolution import resolve
from ddpm_core.spec import Spec

PLAIN = Spec(1, 2, 2, prediction="x0", clip=False)
CLASSES = replace(PLAIN, classes=("a", "b"), class_counts=(1, 1), guidance=3.0)
ROUGH = replace(PLAIN, autoguided=True, guidance=2.0)


def test_guidance_doubles_only_the_calls_at_its_levels():
    spec, seen = replace(CLASSES, guided_levels=(0.3, 15.0)), []

    def network(inputs):
        seen.append((float(spec.schedule.level(inputs["t"][0] + 1)), inputs.count))
        return inputs["x"]

    list(iterates(resolve(spec, {}), network))
    assert {rows for _, rows in seen} == {1, 2}
    assert all((rows == 2) == (0.3 < level < 15) for level, rows in seen)


@pytest.mark.parametrize(("guidance", "expected"), [(1, 2), (None, 4), (3.5, 7)])
def test_autoguidance_strengthens_what_the_rough_answer_lacks_but_not_the_mean(guidance, expected):
    calls, pattern = [], np.float32([[[[1, -1], [-1, 1]]]])

    def network(inputs):
        calls.append(inputs.count)
        return np.concatenate([5 + 2 * pattern, 3 + inputs["x"]], 1)

    plan = resolve(ROUGH, {"guidance": guidance})
    guess = denoiser_for(plan, network, range(1))(np.zeros((1, 1, 2, 2), np.float32), 500)
    assert np.array_equal(guess, 5 + expected * pattern)
    assert calls == [plan.rows_per_picture] == [1]


def test_given_noise_takes_no_class_and_keeps_only_autoguidance():
    noise = np.zeros((1, 1, 2, 2), np.float32)
    plans = [resolve(replace(CLASSES, autoguided=each), {}, noise=noise) for each in (False, True)]
    assert [(plan.classes, plan.guidance) for plan in plans] == [((2,), 1), ((2,), 3)]


def test_guidance_towards_the_rough_answer_is_refused():
    with pytest.raises(DdpmError, match=r"guidance must be .*1"):
        resolve(ROUGH, {"guidance": 0.5})


def test_inpainting_is_not_autoguided_unless_that_is_asked_for():
    blank = np.zeros((1, 1, 2, 2), np.float32)
    edit = Edit(blank, blank, np.eye(2) > 0)
    assert [resolve(ROUGH, each, edit=edit).guidance for each in ({}, {"guidance": 3})] == [1, 3]
