"""history.md, advice.md, network.md and data.md: the files that commands read, and the survey."""

import functools
import gzip
import random

from table import *

RUN = '{"job":1,"user":"ann","submit":0,"start":5,"end":65,"cpus":1}'
SACCT = "JobID|Start|End"
SACCT_ROW = "1|1600000000|1600000060"


def backtest(make):
    return lambda rig, n: rig.offline("backtest", "jobs", rig.file("log", make(n)))


def long_line(size):
    return RUN[:-1].ljust(size - 1) + "}\n"


def columns(number):
    return "|".join([SACCT, *names(number - 3)]) + "\n" + SACCT_ROW + "|" * (number - 3) + "\n"


def blank_lines(number):
    """Gzipped, in parts of a million lines."""
    millions, rest = divmod(number - 1, 10**6)
    return gzip.compress(f"{RUN}\n".encode() + b"\n" * rest) + gzip.compress(b"\n" * 10**6) * millions


def matrix(rig, rows):
    """Two sites."""
    half = rows // 2
    near = lambda row: ["1"] * half + ["9"] * (rows - half) if row < half else ["9"] * half + ["1"] * (rows - half)
    first, second = ",".join(near(0)), ",".join(near(half))
    lines = (first if row < half else second for row in range(rows))
    text = "".join(f"{line[:2 * row]}0{line[2 * row + 1:]}\n" for row, line in enumerate(lines))
    return rig.offline("net", "groups", "--json", "--matrix", rig.file("delays.csv", text))


def matrix_bytes(rig, size):
    """A small matrix whose cells are padded with spaces, gzipped row by row."""
    rows, packed = 512, b""
    for row in range(rows):
        line = ",".join("0" if it == row else "1" for it in range(rows))
        packed += gzip.compress(line.encode()) + spaces(size // rows + (row == 0) * (size % rows) - len(line) - 1)
    return rig.offline("net", "groups", "--json", "--matrix", rig.file("delays.csv.gz", packed))


@functools.cache
def spaces(number):
    return gzip.compress(b" " * number + b"\n")


def reads(rig, rows):
    return rig.offline("data", "plan", "--log", rig.file("reads.csv", "time,client,file,size\n" + rows))


def read_files(rig, number):
    return reads(rig, "".join(f"{it},c{it % 20},f{it},1000\n" for it in range(number)))


def read_bytes(rig, size):
    room = size - len("time,client,file,size\n")
    rows = [f"{it},c{it % 20},{it % 100:0100},1000\n" for it in range(10**6, 10**6 + room // 120)]
    body = "".join(rows)
    return reads(rig, body + "\n" * (room - len(body)))


def answers(rows, items, blank=0):
    """Levels with one factor beneath them, and then columns of text."""
    draw = random.Random(1)
    level = lambda base: str(min(5, max(1, base + draw.randint(-2, 2))))
    row = lambda base: ",".join([*(level(base) for _ in range(items)), *["text"] * blank])
    some = [row(draw.randint(1, 5)) for _ in range(min(rows, 1000))]
    return "\n".join([",".join(names(items + blank, "q")), *(some[it % 1000] for it in range(rows))]) + "\n"


def fit(make):
    return lambda rig, n: rig.offline("survey", "fit", rig.file("answers.csv", make(n)))


def answer_bytes(size):
    lines = answers(1000, 6, 1).splitlines()
    room = size - sum(len(line) + 1 for line in lines)
    return "".join(line + text(room // 1001 + (it == 1) * (room % 1001)) + "\n" for it, line in enumerate(lines))


def respondents(rig, number):
    """The first request fills the site, and the later ones add to it."""
    draw, items = random.Random(number), "cost memory storage cpu_speed gpu_speed gpu_memory turnaround".split()
    rows = [{it: draw.randint(1, 5) for it in items} for _ in range(number if number == 5000 else number - 5000)]
    return rig.post("survey/respondents", {"answers": rows})


def prefer(spell):
    def attempt(rig, value):
        rig.node()
        return rig.cli("advise", "--prefer", spell(value))

    return attempt


def remark(rig, length):
    rig.node()
    number = int(rig.cli("submit", "--prefer", "quick", "--", "true").must().out)
    rig.cli("wait", number).must()
    return rig.cli("survey", "rate", number, "yes", "--remark", text(length))


LIMITS = [
    Limit("line", 16 * M, backtest(long_line), "16M", far=64 * M, **large()),
    Limit("line-endless", None, lambda rig, path: rig.offline("backtest", "jobs", path), "16M", "/dev/zero", None),
    Limit("lines", 10**8, backtest(blank_lines), far=None, **large(cpu=20, refusal_cpu=20)),
    Limit("columns", 1000, backtest(columns)),
    Limit("lines-above-the-header", 50, backtest(lambda n: "A title\n" * n + f"{SACCT}\n{SACCT_ROW}\n")),
    Limit("malformed-rows", 100_000, backtest(lambda n: f"{SACCT}\n" + "1|x|y\n" * n + f"{SACCT_ROW}\n"), **large()),
    Untried("jobs-and-samples", "20 million jobs, or 50 million samples, take minutes and gigabytes"),
    Untried("text-unpacked", "16G take a minute to unpack"),
    Limit("matrix-rows", 4096, matrix, far=6000, **large(512 * M, 20)),
    Limit("matrix-bytes", 512 * M, matrix_bytes, "512 MiB", far=None, **large(G, 10, 5)),
    Limit("reads-files", 200_000, read_files, far=10**6, **large(512 * M, 10)),
    Limit("reads-bytes", 64 * M, read_bytes, "64 MiB", far=None, **large(512 * M)),
    Limit("answers-bytes", 16 * M, fit(answer_bytes), far=64 * M, **large()),
    Limit("answers-rows", 50_000, fit(lambda n: answers(n, 6)), **large()),
    Limit("answers-columns", 256, fit(lambda n: answers(100, 6, n - 6))),
    Limit("answers-items", 100, fit(lambda n: answers(1000, n)), far=256, **large()),
    Limit("survey-respondents", 5000, respondents, **large()),
    Limit("survey-remark", 1000, remark),
    Untried("survey-ratings", "only the latest 1,000 are kept, which needs as many advised jobs"),
    Limit("advice-weight", 1_000_000, prefer(lambda n: f"quick={n}"), far=10**30),
    # A site has fewer patterns than the limit, and none with so long a name.
    Limit("advice-weights", None, prefer(lambda n: ",".join(names(n, "p"))), "32", past=33, far=1000),
    Limit("advice-pattern-name", None, prefer(text), "31 more", past=33, far=1000),
]
