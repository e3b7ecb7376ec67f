"""The kinds of row in a table of limits, and makers of input for them."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Callable

from rig import Fault, encode

K, M, G, T = 1 << 10, 1 << 20, 1 << 30, 1 << 40
USUAL = object()


@dataclass
class Limit:
    """`attempt(rig, value)` is accepted at the limit, and past it is refused with a message that `says` it."""

    name: str
    # None if that cannot be reached here.
    at: Any
    attempt: Callable
    # By default the number itself.
    says: str = None
    # By default one more, and ten times as much. None leaves it out.
    past: Any = USUAL
    far: Any = USUAL
    # The cap on each process.
    memory: int = 256 * M
    # CPU seconds of all processes together, at the limit and for each refusal.
    cpu: float = 2
    refusal_cpu: float = 1
    # It needs an optimized binary.
    is_large: bool = False
    # It gets a server of its own.
    is_alone: bool = False
    settings: str = ""
    # `prepare(rig)` makes what the attempts need, and is not measured.
    prepare: Callable = None

    def __post_init__(self):
        self.is_alone |= self.is_large or bool(self.settings or self.prepare)

    def values(self):
        past = self.at + 1 if self.past is USUAL else self.past
        far = self.at * 10 if self.far is USUAL else self.far
        return [it for it in [("at", self.at), ("past", past), ("far", far)] if it[1] is not None]

    def judge(self, rig, label, value):
        answer, says = self.attempt(rig, value), self.says or str(self.at)
        if label == "at":
            return answer.must().message
        if answer.ok:
            raise Fault("accepted")
        if not re.search(rf"(?<![\d.]){re.escape(says)}(?!\d)", re.sub(r"(?<=\d),(?=\d{3})", "", answer.message)):
            raise Fault(f"the refusal does not say {says}: {answer.message}")
        return answer.message


class Least(Limit):
    """A lower bound."""

    def values(self):
        return [("at", self.at), ("past", self.past)]


class Cut(Limit):
    """What is over it is left out. `attempt(rig, value)` answers with how much was kept."""

    def judge(self, rig, label, value):
        if (kept := self.attempt(rig, value)) != self.at:
            raise Fault(f"{kept} were kept, and not {self.at}")
        return f"{kept} were kept"


@dataclass
class Untried:
    name: str
    reason: str


def count(name, most, make, taken=0, senders=16, **options):
    """A limit on how many there are. `make(rig, number)` gives the method, path and body that add one."""

    def add_all(rig, numbers):
        connection = rig.connect()
        for number in numbers:
            rig.send(connection, *make(rig, number))
            rig.receive(connection).must()
        connection.close()

    def attempt(rig, value):
        rig.server()
        if value == most:
            # Requests that come together share a commit.
            with ThreadPoolExecutor(senders) as threads:
                shares = [range(taken + 1 + it, most, senders) for it in range(senders)]
                list(threads.map(lambda share: add_all(rig, share), shares))
        return rig.api(*make(rig, value))

    return Limit(name, most, attempt, far=None, is_alone=True, **options)


def large(memory=256 * M, cpu=5, refusal_cpu=2):
    return {"memory": memory, "cpu": cpu, "refusal_cpu": refusal_cpu, "is_large": True}


def text(length):
    return "x" * length


def names(number, prefix="n"):
    return [f"{prefix}{it}" for it in range(number)]


def labels(number):
    return dict.fromkeys(names(number, "k"), "v")


def repeated(flag, values):
    return [word for value in values for word in (flag, value)]


def padded(body, length):
    return encode(body).ljust(length)


def with_list(body, item, number):
    """The JSON of a body whose "LIST" is so many of one item."""
    return encode(body).replace(b'"LIST"', b"[" + (encode(item) + b",") * (number - 1) + encode(item) + b"]")


def job(launch=None, **fields):
    """A submission that is held."""
    return {"hold": True, "launch": {"program": {"command": ["true"]}, "folder": "/"} | (launch or {})} | fields


def submit(rig, *flags):
    return rig.cli("submit", "--hold", *flags, "--", "true")


def new_job(rig, launch=None, **fields):
    return rig.post("jobs", job(launch, **fields)).json()["id"]


def define_licences(number):
    return lambda rig: [rig.post(f"licenses/{name}", {"seats": 1}).must() for name in names(number, "l")]
