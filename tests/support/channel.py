#!/usr/bin/env python3
"""Writes a local conda channel, or adds to one: channel.py DIR NAME=VERSION[:DEP,DEP]...

Each package has bin/NAME, which prints `NAME VERSION PREFIX`. One whose name begins with `hooked`
also has a post-link script, which writes NAME.linked, and an activation script, which sets HOOKED.
"""

import hashlib
import io
import json
import platform
import re
import sys
import tarfile
from pathlib import Path

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
SUBDIR = "linux-" + {"x86_64": "64"}.get(platform.machine(), platform.machine())


def archive(index):
    name = index["name"]
    files = {
        f"bin/{name}": f'#!/bin/sh\necho "{name} {index["version"]} {PLACEHOLDER}"\n',
        f"share/{name}/about": f"{name}\n",
    }
    if name.startswith("hooked"):
        files[f"bin/.{name}-post-link.sh"] = f'echo "$PREFIX" > "$PREFIX/{name}.linked"\n'
        files[f"etc/conda/activate.d/{name}.sh"] = 'echo hello\nexport HOOKED="$CONDA_PREFIX/hook"\n'
    paths = []
    for path, text in files.items():
        digest = hashlib.sha256(text.encode()).hexdigest()
        entry = {"_path": path, "path_type": "hardlink", "sha256": digest, "size_in_bytes": len(text)}
        if PLACEHOLDER in text:
            entry.update(prefix_placeholder=PLACEHOLDER, file_mode="text")
        paths.append(entry)
    files["info/index.json"] = json.dumps(index)
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1})
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755 if path.startswith("bin/") else 0o644
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def add(folder, packages):
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / "repodata.json"
    empty = {"info": {"subdir": folder.name}, "packages": {}, "packages.conda": {}}
    repodata = json.loads(listing.read_text()) if listing.exists() else empty
    for package in packages:
        head, _, needs = package.partition(":")
        name, _, version = head.partition("=")
        depends = [re.sub(r"^([\w.-]+)(?=[<>=!~])", r"\1 ", need) for need in needs.split(",") if need]
        index = dict(name=name, version=version, build="0", build_number=0, depends=depends, subdir=SUBDIR)
        data = archive(index)
        file_name = f"{name}-{version}-0.tar.bz2"
        (folder / file_name).write_bytes(data)
        repodata["packages"][file_name] = dict(index, size=len(data), sha256=hashlib.sha256(data).hexdigest())
    listing.write_text(json.dumps(repodata, indent=1))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not all("=" in package.partition(":")[0] for package in sys.argv[2:]):
        sys.exit(__doc__)
    add(Path(sys.argv[1]) / SUBDIR, sys.argv[2:])
    add(Path(sys.argv[1]) / "noarch", [])
