"""A server and an agent in a temporary home, and a user's two ways to them."""

import http.client
import json
import math
import os
import shutil
import signal
import socket
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import processes
from processes import PATIENCE

# Threads' stacks count towards the cap on memory, so their number must not depend on the machine.
THREADS = {"TOKIO_WORKER_THREADS": "2", "RAYON_NUM_THREADS": "2"}
# A server that has grown past this is not used for the next limit.
USED = 100 << 20


class Fault(Exception):
    """The product broke the rule."""


@dataclass
class Answer:
    ok: bool
    out: bytes
    message: str

    def json(self):
        return json.loads(self.must().out)

    def must(self):
        if not self.ok:
            raise Fault(f"refused: {self.message}")
        return self

    def expect(self, holds, what):
        """What was accepted must also have worked."""
        if self.ok and not holds(self):
            raise Fault(f"accepted, but {what}: {self.out[:100]!r} {self.message}")
        return self


def encode(value):
    return json.dumps(value, separators=(",", ":")).encode()


def wait_until(holds, what):
    deadline, pause = time.monotonic() + PATIENCE, 0.01
    while not (result := holds()):
        if time.monotonic() > deadline:
            raise Fault(f"timed out waiting for {what}")
        time.sleep(pause := min(pause * 1.3, 0.5))
    return result


class Rig:
    """The server starts at its first use, and the agent when a limit asks for it."""

    def __init__(self, binary, launcher, parent):
        self.binary, self.launcher = binary, launcher
        self.root = Path(tempfile.mkdtemp(dir=parent))
        self.home, self.folder = self.root / "home", self.root / "work"
        # The only place that the server may post to. Nothing listens there.
        self.hooks = socket.socket()
        self.hooks.bind(("127.0.0.1", 0))
        self.hook_url = f"http://127.0.0.1:{self.hooks.getsockname()[1]}/"
        self.daemons, self.login, self.last_used = {}, None, 0

    def begin(self, limit):
        self.limit = limit
        if limit.is_alone:
            self.stop()
        self.folder.mkdir()

    def end(self, has_held):
        if not has_held or self.limit.is_alone or "agent" in self.daemons or self.measure()[1] > USED:
            self.stop()
        shutil.rmtree(self.folder)

    def stop(self):
        processes.end_descendants(but=[self.launcher.pid])
        shutil.rmtree(self.home, ignore_errors=True)
        self.daemons, self.login = {}, None

    def environment(self):
        # With an address, no command starts a server of its own.
        login = {"DANDORI_URL": self.login["url"], "DANDORI_TOKEN": self.login["token"]} if self.login else {}
        own = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "DANDORI_HOME": str(self.home)}
        return own | THREADS | login

    def start(self, name, *words):
        log, limit = self.home / f"{name}.log", self.limit
        how = self.environment(), self.home, os.devnull, log, log, limit.memory, math.ceil(limit.cpu) + 1
        self.daemons[name] = processes.spawn([self.binary, name, *map(str, words)], *how)

    def server(self):
        if not self.login:
            self.home.mkdir(exist_ok=True)
            settings = f'{self.limit.settings}\n[notify]\nallow_webhooks = ["{self.hook_url}"]\n'
            (self.home / "settings.toml").write_text(settings)
            self.start("server", "--listen", "127.0.0.1:0")
            login = self.home / "login.json"
            wait_until(lambda: self.has_died() or login.exists(), "the server")
            if self.has_died():
                raise Fault("the server did not start")
            self.login = json.loads(login.read_text())
            self.connection = self.connect()
            wait_until(lambda: self.api("GET", "status").ok, "the server")
            self.before["server"] = processes.cpu_of(self.daemons["server"].pid)
        return self.login

    def agent(self, *flags, name="n1"):
        """Starts an agent, on a new server if there was one before. It is refused if it ends without joining."""
        if "agent" in self.daemons:
            self.stop()
        word = self.cli("node", "token").must().out.decode().strip()
        scratch = ["--scratch", self.home / "scratch", "--min-free-disk", "1M"]
        self.start("agent", "--join", word, "--name", name, "--no-peers", *scratch, *flags)
        self.before["agent"], pid = 0, self.daemons["agent"].pid
        has_joined = lambda: b'"up"' in self.api("GET", "nodes").out
        is_stuck = lambda: "keeps trying" in self.log("agent")
        wait_until(lambda: processes.has_ended(pid) or is_stuck() or has_joined(), "the agent")
        if is_stuck():
            raise Fault(f"the agent neither joins nor ends: {self.log('agent').splitlines()[-1]}")
        if not processes.has_ended(pid):
            return Answer(True, b"", "")
        return self.judge_exit(self.daemons.pop("agent").wait(), b"", (self.home / "agent.log").read_text())

    def lose_node(self):
        """Kills the agent and its jobs, as a crash of the machine would."""
        self.cpu += processes.cpu_of(self.daemons.pop("agent").pid) - self.before.pop("agent")
        processes.end_descendants(but=[self.launcher.pid, self.daemons["server"].pid])

    def node(self):
        if "agent" not in self.daemons:
            self.agent("--cpus", 2).must()

    def start_measuring(self):
        self.cpu, self.peak, self.before = 0, 0, {}
        for name, daemon in self.daemons.items():
            self.before[name] = processes.cpu_of(daemon.pid)
            processes.cap(daemon.pid, self.limit.memory, math.ceil(self.before[name] + self.limit.cpu))
            processes.reset_peak(daemon.pid)

    def measure(self):
        """The CPU seconds of the commands, the server and the agent together, and the peak of the largest."""
        cpu = sum(processes.cpu_of(it.pid) - self.before.get(name, 0) for name, it in self.daemons.items())
        return self.cpu + cpu, max([self.peak, *(processes.peak_of(it.pid) for it in self.daemons.values())])

    def has_died(self):
        return any(processes.has_ended(daemon.pid) for daemon in self.daemons.values())

    def log(self, name):
        return (self.home / f"{name}.log").read_text(errors="replace")

    def last_words(self):
        words = ""
        for name, daemon in self.daemons.items():
            if end := processes.has_ended(daemon.pid):
                how = f"status {end.si_status}" if end.si_code == os.CLD_EXITED else signal.strsignal(end.si_status)
                lines = [it for it in self.log(name).splitlines() if " INFO " not in it and "BACKTRACE" not in it]
                words += f"; the {name} ended ({how}): {' '.join(lines[-2:])}"
        return words

    def check_health(self):
        for name in self.daemons:
            if "panicked" in (log := self.log(name)):
                raise Fault(f"the {name} {log[log.index('panicked'):]}")
        if self.has_died():
            raise Fault("it did not outlive that")
        if self.login:
            self.api("GET", "status").must()
            # This one waits for the engine.
            self.api("GET", "nodes").must()

    def file(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def cli(self, *words, **how):
        self.server()
        return self.offline(*words, **how)

    def slurm(self, command, *words, **how):
        self.server()
        if not (self.folder / command).exists():
            (self.folder / command).symlink_to(self.binary)
        return self.offline(*words, program=self.folder / command, **how)

    def offline(self, *words, stdin=os.devnull, program=None):
        """Runs a command that needs no server."""
        out, errors = self.file(".out", b""), self.file(".errors", b"")
        words, limit = [str(word) for word in (program or self.binary, *words)], self.limit
        how = self.environment(), self.folder, stdin, out, errors, limit.memory, math.ceil(limit.cpu)
        status, cpu, peak = self.launcher.run(words, *how)
        self.cpu, self.peak = self.cpu + cpu, max(self.peak, peak)
        return self.judge_exit(status, out.read_bytes(), errors.read_text(errors="replace"))

    @staticmethod
    def judge_exit(status, out, errors):
        if status < 0:
            raise Fault(f"the command was ended ({signal.strsignal(-status)}): {errors[-300:]}")
        if status == 101 or "panicked" in errors:
            raise Fault(f"the command panicked: {errors[-300:]}")
        return Answer(status == 0, out, errors or out[:1000].decode(errors="replace"))

    def connect(self):
        return http.client.HTTPConnection(self.server()["url"].removeprefix("http://"), timeout=PATIENCE)

    def send(self, connection, method, path, body=None, length=None):
        """A body is bytes, an iterator of bytes that is sent in chunks, or JSON. `length` only declares one."""
        headers = {"Authorization": f"Bearer {self.login['token']}"}
        if length is not None:
            headers["Content-Length"] = str(length)
        try:
            connection.request(method, f"/v1/{path}", encode(body) if isinstance(body, dict) else body, headers)
        except (BrokenPipeError, ConnectionResetError):
            # The refusal may have come before the end of the body.
            pass

    def receive(self, connection):
        try:
            response = connection.getresponse()
            out = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            # A server that is dying is given time to end, so that its last words are told.
            time.sleep(0.5)
            raise Fault(f"no answer ({error})") from None
        message = out[:100_000].decode(errors="replace")
        if response.status >= 400:
            connection.close()
        if response.status >= 500:
            raise Fault(f"{response.status} {message}")
        return Answer(response.status < 400, out, message)

    def api(self, method, path, body=None, length=None):
        self.server()
        # The server may have dropped an idle connection.
        if time.monotonic() > self.last_used + 2:
            self.connection.close()
        self.send(self.connection, method, path, body, length)
        answer, self.last_used = self.receive(self.connection), time.monotonic()
        return answer

    def post(self, path, body):
        return self.api("POST", path, body)
