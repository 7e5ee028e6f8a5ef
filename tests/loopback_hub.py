"""As much of the Hugging Face hub as a download asks for, on 127.0.0.1."""

import hashlib
import json
from urllib.parse import unquote, urlsplit

from loopback import QuietHandler


def commit_of(revision):
    return hashlib.sha1(revision.encode()).hexdigest()


def hub_handler(model, revisions, downloads, on_download=lambda: None):
    """`revisions` has a folder for each branch. The branch of each download of weights is appended to `downloads`."""
    branches = {name: branch for branch in revisions for name in (branch, commit_of(branch))}

    class Hub(QuietHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path).removeprefix("/api/models").removeprefix(f"/{model}/")
            verb, revision, *name = path.split("/")
            if (branch := branches.get(revision)) is None:
                return self.answer(b"", 404, {"X-Error-Code": "RevisionNotFound"})
            files = {file.name: file.read_bytes() for file in revisions[branch].iterdir()}
            digests = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
            if verb == "revision":
                return self.answer(json.dumps({"id": model, "sha": commit_of(branch)}).encode())
            if verb == "tree":
                tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": digests[n]} for n in files]
                return self.answer(json.dumps(tree).encode())
            if self.command == "GET" and name == ["model.safetensors"]:
                downloads.append(branch)
                on_download()
            self.answer(files[name[0]], headers={"X-Repo-Commit": commit_of(branch), "ETag": f'"{digests[name[0]]}"'})

        do_HEAD = do_GET

        def answer(self, body, status=200, headers=()):
            self.send_response(status)
            for header, value in {"Content-Length": str(len(body)), **dict(headers)}.items():
                self.send_header(header, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    return Hub
