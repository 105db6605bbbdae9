"""What the server refuses before Gradio sees it."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ddpm_demo.shelf import MAX_UPLOAD_BYTES

_MOST_BYTES = MAX_UPLOAD_BYTES * 4 // 3 + 2**20
"""An upload in base64, and the rest of its request."""


class Guard:
    """Gradio limits neither a JSON body nor how many files its upload routes keep; we need none."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if scope["path"].rstrip("/").endswith(("/upload", "/process_recording")):
                answer = JSONResponse({"error": "send pictures as data URIs, not files"}, 403)
            elif "transfer-encoding" in headers:
                answer = JSONResponse({"error": "a request must state its length"}, 411)
            elif int(headers.get("content-length", 0)) > _MOST_BYTES:
                answer = JSONResponse(
                    {"error": f"uploads are limited to {MAX_UPLOAD_BYTES:,} bytes"}, 413
                )
        await answer(scope, receive, send)
