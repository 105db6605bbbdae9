import sys
import threading

import pytest
from gradio_client import Client
from huggingface_hub import SpaceCard

from ddpm_inference import Pipeline
from tests.demo.hub_stand_in import Hub
from tests.demo.serving import content, serving, unzipped
from tests.support import assert_same_pictures, clean_environment, read_folder, refusal, succeed


@pytest.fixture
def hub(tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever).start()
        server.env = {
            "HF_ENDPOINT": server.url,
            "HF_TOKEN": "for-the-stand-in",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_DISABLE_XET": "1",
        }
        yield server
        server.shutdown()


def draws_as_the_pipeline_does(url, tiny):
    client = Client(url, verbose=False, analytics_enabled=False)
    value = client.predict("tiny", -1, 2, 2, 5, "best", 3, api_name="/generate")
    client.close()
    expected = Pipeline.load(tiny, "cpu").sample(2, seed=5, steps=3)
    assert_same_pictures(unzipped(content(value["downloads"]["pictures"])), expected)


def test_a_staged_space_starts_from_its_requirements_alone(tiny, tmp_path):
    space = tmp_path / "space"
    succeed("ddpm-demo", tiny, "--stage", space)
    card = SpaceCard.load(space / "README.md").data
    assert len(card.short_description) <= 60
    assert not {"gradio", "huggingface", "torch"} & set(
        (space / "requirements.txt").read_text().replace("-", " ").split()
    )
    programs = clean_environment(
        tmp_path / "env", "-r", space / "requirements.txt", f"gradio=={card.sdk_version}"
    )
    with serving(space, programs / "python", card.app_file) as server:
        draws_as_the_pipeline_does(server.url, tiny)


def test_on_zerogpu_models_are_opened_only_inside_the_decorated_call(tiny, tmp_path):
    space = tmp_path / "space"
    succeed("ddpm-demo", tiny, "--stage", space, "--hardware", "zerogpu")
    assert "onnxruntime-gpu[cuda,cudnn]" in (space / "requirements.txt").read_text()
    (space / "spaces.py").write_text("""
import functools, inspect, sys
assert "onnxruntime" not in sys.modules and "gradio" not in sys.modules
from ddpm_inference import pipeline
opener, pipeline.open_engine = pipeline.open_engine, None

def GPU(handler):
    @functools.wraps(handler)
    def granted(*arguments):
        pipeline.open_engine = opener
        yield from handler(*arguments)
    return granted if inspect.isgeneratorfunction(handler) else handler

def gradio_auto_wrap(handler):
    return handler
""")
    with serving(space, sys.executable, "app.py") as server:
        draws_as_the_pipeline_does(server.url, tiny)


def test_staging_again_keeps_the_users_files_and_other_folders_are_refused(tiny, tmp_path):
    succeed("ddpm-demo", "--stage", "space", cwd=tmp_path)
    (tmp_path / "space" / "notes.txt").write_text("mine")
    succeed("ddpm-demo", tiny, "--stage", "space", cwd=tmp_path)
    assert "holds other files" in refusal("ddpm-demo", "--stage", ".", cwd=tmp_path)
    refusal("ddpm-demo", "--stage", "space", cwd=tmp_path, file_bytes=100_000)
    assert (tmp_path / "space" / "notes.txt").read_text() == "mine"
    assert "tiny.onnx" in (tmp_path / "space" / "app.py").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["space"]


def test_a_space_is_uploaded_whole_and_private(hub, tiny, tmp_path):
    options = "--no-bundled", "--stage", "space", "--hardware", "zerogpu", "--upload", "user/name"
    succeed("ddpm-demo", tiny, *options, cwd=tmp_path, env=hub.env)
    (created,) = hub.created
    assert (created["sdk"], created["hardware"]) == ("gradio", "zero-a10g")
    assert created.get("private") or created["visibility"] == "private"
    staged = {path for path in (tmp_path / "space").rglob("[!.]*") if path.is_file()}
    assert hub.files == {
        path.relative_to(tmp_path / "space").as_posix(): path.read_bytes() for path in staged
    }


def test_a_published_model_runs_by_its_name(hub, tiny, tmp_path):
    succeed("ddpm-demo", tiny, "--publish", "user/name", env=hub.env)
    assert b"ddpm-infer user/name" in hub.files["README.md"]
    succeed("ddpm-infer", "user/name", "--seed", 0, "--device", "cpu", cwd=tmp_path, env=hub.env)
    assert_same_pictures(read_folder(tmp_path / "out"), Pipeline.load(tiny, "cpu").sample(seed=0))
