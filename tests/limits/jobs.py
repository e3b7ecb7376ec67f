"""limits.md: jobs and arrays."""

import base64

from table import *


def flag(name, spell=str):
    return lambda rig, value: submit(rig, name, spell(value))


def field(make):
    return lambda rig, value: rig.post("jobs", job(**make(value)))


def words(size, prefix=""):
    """Words that take so many bytes, each with its NUL."""
    sizes = [min(64 * K, size - start) for start in range(0, size, 64 * K)]
    if sizes[-1] < 16:
        sizes[-2:] = [sizes[-2] - 16, sizes[-1] + 16]
    return [f"{prefix and f'{prefix}{place}='}".ljust(it - 1, "x") for place, it in enumerate(sizes)]


def short_arguments(rig, number):
    return rig.post("jobs", with_list(job({"program": {"command": "LIST"}}), "x", number))


def script(size):
    return "#!/bin/sh\n#".ljust(size, "x")


def script_in_json(size):
    program = {"path": "/job.sh", "arguments": [], "text": base64.b64encode(script(size).encode()).decode()}
    return {"launch": {"program": {"script": program}}}


def licences(rig, number):
    return submit(rig, *repeated("--license", names(number, "l")))


def after(rig, number):
    """Each is another task of one array."""
    array = new_job(rig, tasks={"array": f"0-{number}"})
    return rig.post("jobs", job(after=[{"job": array, "task": it} for it in range(number)]))


def one_of(rig, number):
    array = new_job(rig, tasks={"array": f"0-{number}"})
    return rig.post("jobs", job(after=[{"job": array, "task": it, "or": True} for it in range(number)]))


def sbatch(rig, *flags):
    return rig.slurm("sbatch", "--hold", *flags, "--wrap", "true")


def multiplied(rig, number):
    """Two brackets of choices. Each pair of choices counts as two features."""
    return sbatch(rig, "--constraint", "&".join(f"({'|'.join(names(it, side))})" for side, it in zip("ab", number)))


def overlapping(rig, number):
    return sbatch(rig, f"--array=0-{number - 3},0-2:2")


def scancel(rig, number):
    return rig.slurm("scancel", f"{new_job(rig, tasks={'array': '1-100000000'})}_[1-{number}]")


def tasks_of(answer):
    return sum(answer.json()["tasks"].values())


def array(rig, number):
    answer = submit(rig, "--json", "--array", f"1-{number}")
    return answer.expect(lambda it: tasks_of(it) == number, "tasks are missing")


def parts(number):
    """No two gaps in a row are equal, so that they cannot be joined."""
    return {"tasks": {"array": ",".join(f"{it * 5}-{it * 5 + 1}" for it in range(number))}}


def each_line(rig, lines):
    answer = rig.cli("submit", "--hold", "--json", "--each-line", rig.file("lines", lines), "--", "echo", "{}")
    return answer.expect(lambda it: tasks_of(it) == lines.count(b"\n") + 1, "tasks are missing")


def lines_of(width):
    """The last line has no newline, and takes what is left."""

    def attempt(rig, size):
        whole, rest = divmod(size - 2, width)
        return each_line(rig, (b"x" * (width - 1) + b"\n") * whole + b"x" * (rest + 2))

    return attempt


def lines_from(rig, path):
    return rig.cli("submit", "--each-line", "-", "--", "true", stdin=path)


LIMITS = [
    Limit("name", 256, flag("--name", text)),
    Limit("name-by-update", 256, lambda rig, n: rig.cli("update", new_job(rig), "--rename", text(n))),
    Limit("arguments", 2 * M, field(lambda n: {"launch": {"program": {"command": words(n)}}}), "2M"),
    # The farthest is a body of 128M, which is half of what one may be.
    Limit("arguments-of-one-byte", M, short_arguments, "2M", far=32 * M, **large(G)),
    Limit("environment", 2 * M, field(lambda n: {"launch": {"environment": words(n, "V")}}), "2M"),
    Limit("script", 4 * M, lambda rig, n: rig.cli("submit", "--hold", rig.file("job.sh", script(n))), "4M"),
    Limit("script-by-sbatch", 4 * M, lambda rig, n: rig.slurm("sbatch", "-H", stdin=rig.file("s", script(n))), "4M"),
    Limit("script-by-api", 4 * M, field(script_in_json), "4M", far=16 * M),
    Limit("path", 4095, field(lambda n: {"launch": {"folder": "/" + text(n - 1)}})),
    Limit("path-of-stdout", 4095, flag("--stdout", lambda n: ("/" + text(99)) * (n // 100) + "/" + text(n % 100 - 1))),
    Limit("cpus", 1_000_000, flag("--cpus"), far=10**30),
    Least("cpus-least", 1, flag("--cpus"), past=0),
    Limit("cpus-by-update", 1_000_000, lambda rig, n: rig.cli("update", new_job(rig), "--cpus", n)),
    Limit("memory", "1P", flag("--memory"), past=f"{(1 << 40) + 1}K", far=f"{10**30}P"),
    Limit("memory-by-api", 1 << 50, field(lambda n: {"request": {"memory": n}}), "1P", far=2**64 - 1),
    Least("memory-least", "1M", flag("--memory"), past="1023K"),
    Limit("time", "3650d", flag("--time"), past="3650d1s", far=f"{10**30}d"),
    Limit("time-by-api", 3650 * 86400, field(lambda n: {"request": {"time": n}}), "3650d", far=1e30),
    Limit("span-of-begin", "3650d", flag("--begin"), past="3650d1s", far=f"{10**30}d"),
    Limit("gpus", 64, flag("--gpus"), far=10**30),
    Least("gpus-least", 0.001, flag("--gpus"), past=0.0009),
    Limit("nodes", 10_000, flag("--nodes"), far=2**32 - 1),
    Limit("node-names", 10_000, field(lambda n: {"placement": {"nodes": names(n)}})),
    Limit("labels", 256, lambda rig, n: submit(rig, *repeated("--on", [f"{it}=v" for it in names(n)]))),
    Limit("licences", 256, licences, prepare=define_licences(256), cpu=4),
    Limit("retries", 1000, flag("--retries"), far=2**32 - 1),
    Limit("retry-with-more", 10, lambda rig, n: submit(rig, "--time", "1s", f"--retry-with-more={n}")),
    Limit("comment", 4096, flag("--comment", text)),
    Limit("input-sizes", 256, field(lambda n: {"input_sizes": dict.fromkeys(names(n), 1)})),
    Limit("after", 100_000, after, far=400_000, **large()),
    Limit("after-one-of", 1000, one_of),
    Limit("exclude", 10_000, lambda rig, n: sbatch(rig, "--exclude", f"n[1-{n}]"), far=10**12),
    Limit("constraint", 256, lambda rig, n: sbatch(rig, "--constraint", "&".join(names(n, "f")))),
    Limit("constraint-multiplied", (8, 16), multiplied, "256", past=(3, 43), far=(5000, 5000)),
    Limit("sbatch-overlapping-indices", 1_000_000, overlapping, far=100_000_000, **large()),
    Limit("scancel-tasks", 1_000_000, scancel, far=100_000_000, **large(cpu=15)),
    Limit("array-tasks", 100_000_000, array, far=2**32 - 1),
    Limit("array-tasks-by-sbatch", 100_000_000, lambda rig, n: sbatch(rig, f"--array=1-{n}")),
    Limit("array-index", 2**32 - 1, flag("--array"), far=10**30),
    Limit("array-parts", 100_000, field(parts), **large()),
    Limit("each-line-one", 120 * K, lambda rig, n: each_line(rig, b"x" * n), "120K"),
    Limit("each-line-all", 128 * M, lines_of(K), "128M", far=None, **large(G, 10)),
    Limit("each-line-all-of-one-byte", 128 * M, lines_of(2), "128M", far=None, **large(G, 15)),
    Limit("each-line-endless", None, lines_from, "128M", "/dev/zero", None, **large(512 * M)),
]
