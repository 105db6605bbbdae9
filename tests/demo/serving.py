import base64
import io
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
from PIL import Image

from tests.support import free_port, start

MARKUP = "<img src=x onerror=window.ran=1>${window.ran=1}{{x}}"


@contextmanager
def serving(folder, *words, env=None):
    files, port = folder / "temporary", free_port()
    files.mkdir()
    environment = {"TMPDIR": str(files), "PYTHONUNBUFFERED": "1", "GRADIO_SERVER_PORT": str(port)}
    with (
        (folder / "errors").open("w") as errors,
        start(*words, cwd=folder, env=environment | (env or {}), errors=errors) as process,
    ):
        try:
            assert "Running on" in process.stdout.readline(), (folder / "errors").read_text()
            url = f"http://127.0.0.1:{port}"
            yield SimpleNamespace(
                url=url, folder=folder, files=files, process=psutil.Process(process.pid)
            )
        finally:
            for child in psutil.Process(process.pid).children() if process.poll() is None else ():
                child.kill()
            process.kill()


def content(uri):
    return base64.b64decode(uri.partition(",")[2])


def unzipped(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return [Image.open(io.BytesIO(files.read(name))) for name in files.namelist()]
