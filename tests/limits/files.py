"""files.md, data.md and workspace.md."""

import socket

from rig import Answer
from table import *


def entry(path, kind="folder"):
    return {"path": path, "kind": kind, "mode": 0o755, "modified": 0}


def entries(rig, number):
    return rig.post("files", {"entries": [entry(f"{it:07}") for it in range(number)]})


def declared(rig, size):
    """The manifest of one file, whose pieces are never sent."""
    sizes = [min(8 * M, size - start) for start in range(0, size, 8 * M)]
    pieces = [{"hash": f"{place:064x}", "size": it} for place, it in enumerate(sizes)]
    return rig.post("files", {"entries": [entry("f", {"file": size})], "pieces": pieces})


def manifest_body(rig, size):
    if size > G:
        return rig.api("POST", "files", length=size)
    # Long names fill it, and spaces the last of it.
    return rig.post("files", padded({"entries": [entry(f"{it:0255}") for it in range(210_000)]}, size))


def deep(depth):
    return ["d"] * depth


def long(length):
    return [text(199)] * ((length - 1) // 200) + [text((length - 1) % 200 + 1)]


def manifest_path(spell):
    def attempt(rig, number):
        parts = spell(number)
        return rig.post("files", {"entries": [entry("/".join(parts[: it + 1])) for it in range(len(parts))]})

    return attempt


def input_flags(rig, number):
    return submit(rig, *[f"--input={rig.file(name, b'').name}" for name in names(number)])


def data_set(rig):
    """Further data sets can have its version."""
    rig.cli("data", "put", rig.file("d", "x")).must()
    rig.version = rig.api("GET", "data/d").json()["version"]


def another_data_set(rig, number):
    return "POST", f"data/d{number}", {"version": rig.version}


def data_sets(rig):
    data_set(rig)
    for number in range(1001):
        rig.api(*another_data_set(rig, number)).must()


def attached(rig, number):
    return submit(rig, *repeated("--input", names(number, "data:d")))


def put(rig, path, body=b"", length=None):
    return rig.api("PUT", f"workspace/file?path={path}", body, length)


def workspace_path(spell):
    return lambda rig, n: put(rig, "/".join([*spell(n)[:-1], spell(n)[-1].replace("d", "f").replace("x", "f")]))


def quota(rig, size):
    return put(rig, "f", bytes(size))


def begin_upload(rig, path, length):
    """Declares a length, and waits for the server to ask for the body or to refuse it."""
    connection = rig.connect()
    connection.putrequest("PUT", f"/v1/workspace/file?path={path}")
    connection.putheader("Authorization", f"Bearer {rig.login['token']}")
    connection.putheader("Content-Length", length)
    connection.putheader("Expect", "100-continue")
    connection.endheaders()
    if connection.sock.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL).endswith(b"100"):
        return Answer(True, b"", ""), connection
    return rig.receive(connection), connection


def declared_file(rig, size):
    return begin_upload(rig, "f", size)[0]


def filled_workspace(rig, number):
    """A copy of a job's inputs fills it, and then one more is made."""
    if number == 250_000:
        manifest = entries(rig, number - 2).json()["manifest"]
        job = new_job(rig, {"staging": {"inputs": {"manifest": manifest}}})
        rig.post(f"jobs/{job}/tree/copies", {"from": "inputs", "to": "copy"}).must()
    return rig.api(*folders(rig, number))


def uploads(rig, number):
    begun = [begin_upload(rig, f"f{it}", 1) for it in range(number)]
    for answer, connection in begun:
        if answer.ok:
            connection.send(b"x")
            rig.receive(connection).must()
    return begun[-1][0]


def folders(rig, number):
    return "POST", "workspace/folders", {"path": f"f{number}"}


LIMITS = [
    Limit("entries", 250_000, entries, far=1_000_000, **large(512 * M)),
    # At the limit, the disk must have room for it.
    Limit("contents-declared", None, declared, "2T", 2 * T + 1, 5 * T, **large(512 * M)),
    Limit("list-as-json", 64 * M, manifest_body, "64M", far=T, **large(512 * M)),
    Limit("path-names", 64, manifest_path(deep)),
    Limit("path-name-bytes", 255, manifest_path(lambda n: [text(n)])),
    Limit("path-bytes", 4095, manifest_path(long), far=10_000),
    Limit("input-flags", 10_000, input_flags, far=20_000, **large()),
    Limit("collect-flags", 256, lambda rig, n: submit(rig, *repeated("--collect", names(n)))),
    count("data-sets", 10_000, another_data_set, taken=1, prepare=data_set, **large(cpu=15)),
    Limit("data-sets-of-a-job", 1000, attached, prepare=data_sets, **large()),
    Limit("data-copies", 64, lambda rig, n: rig.cli("data", "share", "d", "--copies", n), prepare=data_set),
    Limit("data-name", 64, lambda rig, n: rig.cli("data", "put", "d", "--name", text(n)), prepare=data_set),
    Untried("data-size-of-a-job", "a data set's 2T must really be sent"),
    Untried("data-reads-and-sites", "they need 200,000 reads by jobs, and 127 sites"),
    Limit("workspace-quota-lowered-to-1M", M, quota, "1M", settings='workspace_quota = "1M"'),
    count("workspace-entries-of-1M", 256, folders, settings='workspace_quota = "1M"'),
    count("workspace-entries-least", 100, folders, settings='workspace_quota = "4K"'),
    Limit("workspace-entries-most", 250_000, filled_workspace, far=None, **large(512 * M, 20)),
    # At the limit, the disk must have room for it.
    Limit("workspace-file-declared", None, declared_file, "256G", 256 * G + 1, T, settings='workspace_quota = "1P"'),
    Limit("workspace-path-names", 64, workspace_path(deep)),
    Limit("workspace-path-name-bytes", 255, workspace_path(lambda n: [text(n)])),
    Limit("workspace-path-bytes", 4095, workspace_path(long), far=10_000),
    Limit("workspace-uploads", 16, uploads, is_alone=True),
    Untried("workspace-archive", "a workspace cannot hold more entries than an archive may"),
    Untried("workspace-upload-times", "they need two minutes, and 24 hours"),
    Untried("workspace-preview-and-editor", "they are limits of pages in the browser"),
]
