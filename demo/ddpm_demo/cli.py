"""ddpm-demo."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ddpm_core.errors import require
from ddpm_core.progress import log
from ddpm_demo.publishing import space
from ddpm_demo.publishing import upload as uploading
from ddpm_demo.server.catalogue import LOOPBACK, bundled_models
from ddpm_inference.model.file import read_model


def command(
    models: Annotated[
        list[str] | None, Argument(help="Files or Hub ids. Default: the bundled models.")
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free from 7860.")
    ] = None,
    host: Annotated[str, Option(help="0.0.0.0 opens the demo to other machines.")] = LOOPBACK,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or webgpu.")] = "auto",
    bundled: Annotated[bool, Option(help="Offer the bundled models after those given.")] = True,
    stage: Annotated[
        Path | None, Option(help="Write a complete Space to this folder, and exit.")
    ] = None,
    hardware: Annotated[
        space.Hardware, Option(help="What the Space will run on. browser makes a static site.")
    ] = "zerogpu",
    copy_runtime: Annotated[
        bool, Option("--copy-runtime", help="Put ONNX Runtime Web in the static site itself.")
    ] = False,
    upload: Annotated[str | None, Option(help="Upload the staged Space as user/name.")] = None,
    publish: Annotated[
        str | None, Option(help="Upload one model and its card as user/name, and exit.")
    ] = None,
    public: Annotated[bool, Option("--public", help="Make a new Space or model public.")] = False,
) -> None:
    """Watch a diffusion model denoise, here or on Hugging Face Spaces."""
    given = models or []
    require(stage or not upload, "--upload needs --stage, the folder to upload")
    require(stage or hardware != "browser", "--hardware browser needs --stage, the site's folder")
    require(hardware == "browser" or not copy_runtime, "--copy-runtime needs --hardware browser")
    if publish:
        require(len(given) == 1 and not stage, "--publish takes exactly one model, and no --stage")
        log.info(f"published {uploading.publish_model(read_model(given[0]), publish, public)}")
        return
    loaded = [*map(read_model, given), *(bundled_models() if bundled else ())]
    require(loaded, "--no-bundled needs a model to show")
    if stage:
        space.stage(loaded, stage, hardware, copy_runtime)
        log.info(f"staged a {'static site' if hardware == 'browser' else 'Space'} in {stage}")
        if upload:
            log.info(f"uploaded {uploading.upload_space(stage, upload, hardware, public)}")
    else:
        from ddpm_demo.server import app  # Gradio is slow to import, and only serving needs it

        app.check_address(host, port)
        app.build(loaded, device).serve(host, port)
