"""The static site, on a plain file server."""

import io
import json
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ddpm_core.diffusion.noise import draw_labels, start_noise
from ddpm_core.diffusion.schedule import Schedule
from ddpm_core.network import Inputs
from ddpm_core.sampling import samplers
from ddpm_core.sampling.fitted import Fitted
from ddpm_core.sampling.loop import finish
from ddpm_demo.publishing import runtime, site
from ddpm_demo.publishing.sketch import sketching
from ddpm_demo.publishing.space import stage
from ddpm_inference import DdpmError, Pipeline
from ddpm_inference.backends.runtime import Session
from ddpm_inference.model.file import file_content
from ddpm_inference.model.layers import Layer, flops
from ddpm_inference.model.probe import Probe
from tests.demo.serving import running
from tests.demo.visitor import (
    button,
    choose,
    finished,
    new_page,
    offered,
    pixels,
    press,
    status,
    visiting,
)
from tests.export import kinds
from tests.support import assert_same_pictures, read_folder, succeed

SCHEDULE = Schedule("cosine", 40)


def brief(kind):
    """With few timesteps, so that it is quick to stage. It has a fitted table of three steps."""
    model = kinds.model(kind, schedule=SCHEDULE)
    table = replace(samplers.ddim(SCHEDULE, np.array([33.0, 20, 9, 0])), name="fitted")
    return replace(model, fitted=[Fitted(table, model.spec.guidance, model.spec.clip, 60)])


def one_layer():
    """WebGPU in software takes a long time to compile the shaders of even a tiny UNet."""
    model, random = brief("guided"), np.random.default_rng(0)
    rows = {"weight": random.standard_normal((4, 3), np.float32)}
    layers = [
        Layer("lookup", "row", ("label",), (3,), weights=rows),
        Layer("shift", "shifted", ("x", "row"), model.spec.state_shape),
    ]
    network = replace(model.denoiser, layers=layers)
    probe = Probe.record(Session(network.portable_graph(), 1), network.signature)
    return replace(model, name="one layer", networks={"denoiser": replace(network, probe=probe)})


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        if name not in self.server.instead:
            with suppress(ConnectionError):  # the page drops its other downloads when one fails
                super().do_GET()
            return
        code, content = self.server.instead[name]
        self.send_response(code)
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture(scope="module")
def models():
    made = {
        kind: brief(kind) for kind in ("guided", "latents", "sprites", "arrays", "learned variance")
    }
    return made | {"one layer": one_layer()}


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    """The site is in a folder below the root, as on GitHub Pages."""
    if not shutil.which("npm"):
        pytest.skip("needs npm on the PATH")
    root = tmp_path_factory.mktemp("pages")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site, "MAX_STEPS", 6)
        stage(list(models.values()), root / "site", "browser", copy_runtime=True)
    with running(ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=root))) as made:
        made.folder, made.instead = root / "site", {}
        made.url = f"http://127.0.0.1:{made.server_port}/site/"
        yield made


@pytest.fixture(scope="module")
def page(window, server):
    """One visit serves several tests, since starting the runtime is what takes time."""
    with visiting(window, server.url) as made:
        yield made


def generate(page, model):
    choose(page, "Model", model)
    return page.locator("ddpm-generate")


def slide(view, **values):
    for name, value in values.items():
        view.get_by_role("slider", name=name).fill(str(value))


def test_it_opens_on_an_example_that_can_be_scrubbed_downloaded_and_made_again(
    page, models, tmp_path
):
    view = generate(page, "guided")
    assert_same_pictures(finished(view), Pipeline(models["guided"], "cpu").sample(4, seed=0))
    expect(view.locator(".about")).to_contain_text(
        "fitted sampler on this device, with WebAssembly"
    )

    choose(view, "Class", "dog")
    slide(view, Steps=5, Pictures=3, Guidance=0.5)
    press(view, 2**31)
    pictures = finished(view)
    assert_same_pictures([pixels(view, ".x")[9:, :12, :3]], pictures[2:])
    animation = Image.open(io.BytesIO(offered(view, "animation.webp")))
    animation.seek(animation.n_frames - 1)
    assert animation.n_frames > 1
    assert (np.array(animation.convert("RGB"))[:56:7, :84:7] == pictures[0]).all()
    view.get_by_role("slider", name="Frame").press("Home")
    expect(view.locator(".step")).to_contain_text("Step 1 of 5")

    (tmp_path / "guided.onnx").write_bytes(file_content(models["guided"]))
    succeed(*shlex.split(view.locator("code").text_content()), cwd=tmp_path)
    assert_same_pictures(pictures, read_folder(tmp_path / "out"))
    assert f"-n 1 --seed {2**31 + 2} " in json.loads(pictures[2].text["ddpm-onnx"])["command"]


@pytest.mark.parametrize(
    ("kind", "choice", "sliders", "settings"),
    [
        ("guided", "Best", {"Guidance": 1}, {"guidance": 1, "steps": 3}),
        ("guided", "The paper's 40 steps", {}, {"sampler": "ddpm"}),
        ("latents", "DDIM", {"Steps": 6}, {"sampler": "ddim", "steps": 6}),
        ("sprites", "DDPM", {"Steps": 4}, {"sampler": "ddpm", "steps": 4}),
        ("arrays", "Best", {}, {}),
        ("learned variance", "DDPM", {}, {"sampler": "ddpm", "steps": 3, "variance": "posterior"}),
    ],
)
def test_a_seed_gives_the_pipelines_pictures(page, models, kind, choice, sliders, settings):
    view = generate(page, kind)
    view.get_by_role("radio", name=choice, exact=True).check()
    slide(view, **sliders)
    press(view, 7)
    assert_same_pictures(
        finished(view), Pipeline(models[kind], "cpu").sample(4, seed=7, **settings)
    )


def test_a_run_can_be_refused_stopped_and_replaced(page, models):
    view = generate(page, "guided")
    press(view, -1)
    expect(status(view)).to_contain_text("seed must be a whole number from 0")
    view.get_by_role("textbox", name="Seed").fill("1")
    view.locator("form").evaluate("f => { f.requestSubmit(); f.querySelector('.stop').click() }")
    expect(status(view)).to_have_text("Stopped.")
    press(view, 2)
    assert_same_pictures(finished(view), Pipeline(models["guided"], "cpu").sample(4, seed=2))


def test_the_page_draws_the_noise_and_classes_that_numpy_does(page):
    seeds, counts = [0, 1, 2**32 + 5, 2**53 - 1, *range(10, 50)], [3, 0, 1, 9]
    noise, labels = page.evaluate(
        """async ([seeds, counts]) => {
            const { noise, drawLabel } = await import(new URL('ui/browser/noise.js', location));
            return [[...noise(seeds, 7)()], seeds.map(seed => drawLabel(seed, counts))];
        }""",
        [seeds, counts],
    )
    np.testing.assert_allclose(noise, start_noise(seeds, (7,)).ravel(), rtol=2e-7)
    assert labels == draw_labels(seeds, counts).tolist()


def test_it_says_what_failed_and_how_far_it_is_and_then_runs_on_webgpu(browser, server, models):
    if browser.browser_type.name != "chromium":
        pytest.skip("needs Chromium's WebGPU in software")
    server.instead = {"step.onnx": (404, b"")}
    with new_page(browser) as own, visiting(own, f"{server.url}?device=webgpu") as page:
        view = generate(page, "one layer")
        expect(status(view)).to_contain_text(re.compile(r"step\.onnx from .*\(HTTP 404\)"))
        server.instead = {"ort.webgpu.bundle.min.mjs": (200, b"export default 0")}
        press(view, 3)
        expect(status(view)).to_contain_text("is not the file that this page was made with")

        server.instead = {}
        status(view).evaluate(
            """status => new MutationObserver(() => (window.said ??= []).push(status.textContent))
                .observe(status, {childList: true})"""
        )
        button(view, "Generate").click()
        assert_same_pictures(finished(view), Pipeline(models["one layer"], "cpu").sample(4, seed=3))
        expect(view.locator(".about")).to_contain_text("with WebGPU")
        shares = re.findall(r"([\d.]+) of ([\d.]+) MB", " ".join(page.evaluate("said")))
        assert len(set(shares)) > 2 and shares[-1][0] == shares[-1][1]


def test_a_model_that_a_browser_cannot_run_is_refused_by_name(tmp_path):
    for kind, cause in (("upscaler", "answers a given picture"), ("own colours", "5 colours")):
        with pytest.raises(DdpmError, match=f"{kind}.onnx cannot run in a browser: .*{cause}"):
            stage([kinds.model(kind)], tmp_path / "site", "browser")


def test_without_npm_the_runtime_comes_from_the_cdn_and_must_be_the_pinned_one(
    server, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(runtime, "CDN", f"{server.url}runtime")
    with monkeypatch.context() as patch:
        patch.setitem(server.instead, "ort.wasm.bundle.min.mjs", (200, b"other"))
        with pytest.raises(DdpmError, match="not the file that was pinned"):
            runtime.copy(tmp_path)
    runtime.copy(tmp_path)
    assert len(list((tmp_path / "runtime").iterdir())) == 4


def test_a_sketch_is_near_the_decoders_picture_for_a_small_share_of_the_work():
    pipeline = Pipeline.load("flowers", "cpu")
    decoders = [each.networks["decoder"] for each in (sketching(pipeline), pipeline.model)]
    latents = Inputs(x=pipeline.codec.to_latents(finish(pipeline.denoise(2, seed=99, steps=4))))
    rough, exact = (Session(each.portable_graph(), 1)(latents) for each in decoders)
    assert np.mean((rough - exact) ** 2) < 0.15 * exact.var()
    assert flops(decoders[0].layers) < flops(decoders[1].layers) / 20
