"""limits.md and steps.md: what needs a job that runs."""

import shutil
import time

from rig import Answer, wait_until
from table import *


def output(rig, size):
    """The job must go on, and the cut be marked."""
    rig.node()
    number = int(rig.cli("submit", "--", "head", "-c", size, "/dev/zero").must().out)
    rig.cli("wait", number).must()
    log = rig.cli("logs", number).must()
    log.expect(lambda it: size <= M or b"1M" in it.out[M:] + it.message.encode(), "the cut is not marked")
    return log.out.count(0)


def longest_line(rig, size):
    rig.node()
    answer = rig.cli("run", "--each-line", rig.file("lines", text(size)), "--", "printf", "%s", "{}")
    return answer.expect(lambda it: it.out.count(b"x") == size, "the line did not arrive")


def largest_script(rig, size):
    rig.node()
    answer = rig.cli("run", rig.file("job.sh", "#!/bin/sh\n#".ljust(size - 10, "x") + "\necho done"))
    return answer.expect(lambda it: it.out == b"done\n", "its end did not run")


def input_ahead(rig, most):
    """Endless input for a job that reads none. The server keeps all that was sent: its share and the node's."""
    rig.node()
    size = f"du -sb {rig.home}/server"
    before = int(rig.cli("run", "--", "sh", "-c", size).must().out.split()[0])
    sent = int(rig.cli("run", "--", "sh", "-c", f"sleep 2; {size}", stdin="/dev/zero").must().out.split()[0]) - before
    # Each hop may be over by the pieces that are under way.
    return most if sent <= 2 * (most + 2 * M) else sent // 2


def named_files(rig, number):
    rig.node()
    paths = [rig.file(name, "x").name for name in names(number)]
    rig.cli("run", "--name", f"files{number}", "--", "true", *paths).must()
    runs = lambda: [it["description"] for it in rig.api("GET", "history").json()["jobs"]]
    return len(wait_until(lambda: [it for it in runs() if it["name"] == f"files{number}"], "the run")[0]["inputs"])


def node_losses(rig, most):
    """Answers with how often the task was queued again."""
    number = int(rig.cli("submit", "--", "sleep", "600").must().out)
    now = lambda: rig.api("GET", f"jobs/{number}").json()
    for losses in range(most + 2):
        rig.agent(name=f"n{losses}").must()
        wait_until(lambda: now()["state"] == "running", "the job to start")
        rig.lose_node()
        shutil.rmtree(rig.home / "agent")
        wait_until(lambda: now()["state"] != "running", "the loss")
        if now()["state"] == "failed" and now()["cause"] == "node_lost":
            break
    return losses


def held_request(rig, seconds):
    """One wait, for far longer than the limit."""
    began = time.monotonic()
    rig.post("waits", {"select": {"targets": [str(new_job(rig))]}, "timeout": seconds * 100}).must()
    held = time.monotonic() - began
    return 25 if 24.9 <= held < 30 else held


def running_job(rig):
    rig.node()
    number = int(rig.cli("submit", "--", "sleep", "600").must().out)
    return number, wait_until(lambda: rig.api("GET", f"steps/venue?job={number}&wait=true").json(), "the job")["run"]


def parcel(run, step, *command):
    start = {"start": {"command": command}}
    return {"from": {"step": step, "to": {"run": run, "place": 0}}, "number": 0, "frames": [start]}


def call_worker(rig, run, step):
    rig.post("steps/collect", {"by": parcel(run, step)["from"], "number": 0, "wait": True}).must()


def in_a_job(attempt):
    def within(rig, value):
        number, run = running_job(rig)
        answer = attempt(rig, number, run, value)
        rig.cli("cancel", number).must()
        return answer

    return within


def step_command(rig, number, run, size):
    """`exec` adds a variable, and each word counts with a NUL."""
    rest = size - len("true\0DANDORI_TRACE\0\0")
    words = [text(min(100_000, rest - start) - 1) for start in range(0, rest, 100_000)]
    return rig.cli("exec", "--job", number, "--", "true", *words)


def step_request(rig, number, run, size):
    connection = rig.connect()
    rig.send(connection, "POST", "steps/send", padded(parcel(run, size, "true"), size))
    call_worker(rig, run, size)
    return rig.receive(connection)


def open_steps(rig, steps):
    """Opens that many through the API, each of which notes that it runs. A later call adds to them by `exec`."""
    started = rig.folder / "started"
    if started.exists():
        # A step counts while its caller keeps asking, and the first requests may be over by now.
        for step, caller in enumerate(rig.callers, 1):
            caller.close()
            rig.send(caller, "POST", "steps/collect", {"by": parcel(rig.run, step)["from"], "number": 1, "wait": True})
        rig.api("GET", "steps/venue?job=1").must()
        return rig.cli("exec", "--job", 1, "--", "true")
    started.touch()
    (_, run), callers = running_job(rig), []
    for step in range(1, steps + 1):
        callers.append(caller := rig.connect())
        rig.send(caller, "POST", "steps/send", parcel(run, step, "sh", "-c", f"echo >>{started}; exec sleep 600"))
        call_worker(rig, run, step)
    wait_until(lambda: started.stat().st_size == steps, "the steps to start")
    # Their connections stay open for the next call.
    rig.run, rig.callers = run, callers
    return Answer(True, b"", "")


LIMITS = [
    Cut("output-lowered-to-1M", M, output, far=256 * M, settings='output_limit = "1M"'),
    Limit("longest-line", 120 * K, longest_line, "120K", far=None),
    Limit("largest-script", 4 * M, largest_script, "4M", far=None),
    Cut("input-ahead", 8 * M, input_ahead, past=None, far=None, is_alone=True),
    Cut("named-files", 256, named_files, is_alone=True),
    Cut("node-losses", 10, node_losses, past=None, far=None, cpu=4, settings='node_timeout = "1s"'),
    Cut("held-request", 25, held_request, past=None, far=None),
    Limit("step-command", M, in_a_job(step_command), "1M", far=3 * M // 2),
    Limit("step-request", 4 * M, in_a_job(step_request), "4M"),
    Limit("steps-open", 512, open_steps, far=None, **large(cpu=10)),
    Untried("step-data-on-its-way", "the writer only waits, at 1M and at 32M in all, which a caller cannot measure"),
]
