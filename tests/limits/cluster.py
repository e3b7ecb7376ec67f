"""nodes.md, sharing.md, power.md, cloud.md, planning.md and network.md."""

from urllib.parse import quote

from table import *

SINCE = "2020-01-01T00:00:00Z"


def agent(flag, spell=str):
    return lambda rig, value: rig.agent(flag, spell(value))


def agent_labels(rig, number):
    return rig.agent(*repeated("--label", [f"{it}=v" for it in names(number)]))


def command(length):
    return "true #".ljust(length, "x")


def node(*words, spell=str):
    def attempt(rig, value):
        rig.node()
        return rig.cli("node", *words, spell(value))

    return attempt


def node_labels(rig, number):
    rig.agent().must()
    return rig.post("nodes/n1", {"label": labels(number)})


def search(spell):
    return lambda rig, n: rig.api("GET", f"search/nodes?q={quote(spell(n))}")


def state_changes(rig, number):
    rig.node()
    for turn in range(number):
        rig.post("nodes/n1", encode("resume") if turn % 2 else {"drain": {}}).must()
    rig.post("nodes/n1", encode("resume"))
    return len(rig.api("GET", "nodes/n1").json()["changes"])


def definition(rig, number):
    kind, fields = [("projects", {}), ("licenses", {"seats": 1}), ("queues", {})][number % 3]
    return "POST", f"{kind}/d{number}", fields


def pool(**fields):
    """It never grows, as no job waits for it."""
    needs = {"max_instances": 1, "max_spend": 1, "price": 1, "cpus": 1, "memory": G}
    return needs | {"create_command": "exit 75", "destroy_command": "true"} | fields


def one_run(rig):
    rig.node()
    define_licences(16)(rig)
    rig.cli("run", "--", "true").must()


def what_if(name, most, make, **options):
    attempt = lambda rig, n: rig.post("what-if", {"from": SINCE, "variants": make(n)})
    return Limit(f"what-if-{name}", most, attempt, prepare=one_run, **options)


LIMITS = [
    Limit("node-name", 64, lambda rig, n: rig.agent(name=text(n))),
    Limit("node-gpus", 64, agent("--gpu-devices", lambda n: ",".join(map(str, range(n))))),
    Limit("node-labels", 256, agent_labels),
    Limit("node-labels-by-admin", 256, node_labels),
    Limit("node-label-key", 64, agent("--label", lambda n: f"{text(n)}=v")),
    Limit("node-label-value", 256, agent("--label", lambda n: f"k={text(n)}")),
    Limit("node-users", 10_000, agent("--users", lambda n: ",".join(names(n))), far=19_000),
    Limit("node-command", 4096, agent("--health-command", command)),
    Limit("node-lend-hours", 1024, agent("--lend-hours", lambda n: "mon-fri," + "sat-sun".rjust(n - 8))),
    Limit("node-load-step", "1h", agent("--load-step"), past="3601s", far="3650d"),
    Least("node-load-step-least", "0.2s", agent("--load-step"), "200ms", past="199ms"),
    Limit("node-drain-reason", 256, node("drain", "n1", "--reason", spell=text)),
    Cut("node-changes-of-state", 100, state_changes, far=None),
    Limit("node-search-words", 16, search(lambda n: " ".join("x" * n))),
    Limit("node-search-bytes", 256, search(text)),
    Untried("node-sizes-behind-a-bridge", "it needs a batch system"),
    Untried("node-health-reason-tasks-and-curves", "these only cut what is shown, and need many nodes or tasks"),
    count("definitions", 10_000, definition, **large(cpu=15)),
    Limit("queue-name", 64, lambda rig, n: rig.cli("queue", "set", text(n))),
    Limit("queue-labels", 256, lambda rig, n: rig.post("queues/q", {"labels": labels(n)})),
    Limit("queue-users", 10_000, lambda rig, n: rig.post("queues/q", {"users": names(n)})),
    Limit("project-users", 10_000, lambda rig, n: rig.post("projects/p", {"users": names(n)})),
    Limit("probe", 4096, lambda rig, n: rig.cli("license", "set", "l", 1, "--probe", command(n)), is_alone=True),
    Untried("probes-at-once", "further ones only wait"),
    Limit("boot-time", "2h", node("set", "n1", "--boot-time"), past="7201s", far="3650d"),
    Least("boot-time-least", "100ms", node("set", "n1", "--boot-time"), past="99ms"),
    Limit("wake-command", 4096, node("set", "n1", "--wake-command", spell=command)),
    Untried("wake-depth-and-signals", "it needs many sleeping nodes"),
    count("pools", 32, lambda rig, n: ("POST", f"pools/p{n}", pool())),
    Limit("pool-instances", 1000, lambda rig, n: rig.post("pools/p", pool(max_instances=n)), is_alone=True),
    Limit("pool-command", 4096, lambda rig, n: rig.post("pools/p", pool(destroy_command=command(n))), is_alone=True),
    Untried("pool-accounts", "it needs an instance to be made"),
    what_if("variants", 8, lambda n: [{"nodes": {"n1": it + 1}} for it in range(n)]),
    what_if("nodes", 10_000, lambda n: [{"nodes": {"n1": n}}], far=2**31 - 1),
    what_if("licences", 16, lambda n: [{"licenses": dict.fromkeys(names(n, "l"), 1)}]),
    # There is only one kind here.
    what_if("kinds", None, lambda n: [{"nodes": dict.fromkeys(names(n), 1)}], says="16", past=17, far=1000),
    Untried("what-if-runs", "it needs 20,000 runs on the site's own nodes"),
    Untried("plan-sizes", "these only cut what is drawn, and need 40 nodes and 1,000 running tasks"),
    Untried("net-peers-inputs-and-matches", "they need from 64 to 2,048 nodes"),
    Untried("net-traced-ranks", "only a traced MPI job reports them"),
]
