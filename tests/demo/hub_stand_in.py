"""As much of the Hugging Face Hub as creating, filling and reading a repository needs."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.created, self.files = f"http://127.0.0.1:{self.server_port}", [], {}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(200)
        for name, value in (
            headers | {"Content-Length": len(body), "X-Repo-Commit": COMMIT}
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def do_POST(self):
        body, hub = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if self.path.endswith("/repos/create"):
            hub.created.append(asked := json.loads(body))
            prefix = "spaces/" * (asked.get("type") == "space")
            self.answer({"url": f"{hub.url}/{prefix}{asked['organization']}/{asked['name']}"})
        elif "/preupload/" in self.path:
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            self.answer(
                {"files": [{"path": each["path"]} | plain for each in json.loads(body)["files"]]}
            )
        elif "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del hub.files[line["value"]["path"]]
            self.answer({"commitUrl": f"{hub.url}/user/name/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.answer({})

    def do_GET(self):
        files = self.server.files
        if wanted := re.search(r"/resolve/\w+/(.*)", self.path):
            self.answer(files[wanted[1]], ETag=hashlib.sha1(files[wanted[1]]).hexdigest())
        elif "/tree/" in self.path:
            self.answer(
                [
                    {
                        "type": "file",
                        "path": name,
                        "size": len(each),
                        "oid": hashlib.sha1(each).hexdigest(),
                    }
                    for name, each in files.items()
                ]
            )
        else:
            self.answer(
                {
                    "id": "user/name",
                    "sha": COMMIT,
                    "siblings": [{"rfilename": name} for name in files],
                }
            )

    do_HEAD = do_GET
