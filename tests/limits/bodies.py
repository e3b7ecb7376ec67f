"""limits.md: requests and history."""

from table import *


def body(path, valid):
    """Far past the limit, the length is only declared."""
    return lambda rig, n: rig.api("POST", path, length=n) if n > G else rig.post(path, padded(valid, n))


def chunked(rig, size):
    whole = padded({}, size)
    return rig.post("listings", (whole[start : start + M] for start in range(0, size, M)))


def piece(rig, size, offset=0):
    return rig.api("PUT", f"jobs/{new_job(rig, {'stdin': 'forwarded'})}/input?offset={offset}", bytes(size))


def input_end(rig, end):
    """A declared offset stands in for the bytes before it. The job has ended, so that the request is not held."""
    number = new_job(rig, {"stdin": "forwarded"})
    rig.cli("cancel", number).must()
    return rig.api("PUT", f"jobs/{number}/input?offset={end - 1}", b"x")


def wait_for(targets):
    return {"select": {"targets": targets}, "timeout": 0}


def ids(path, make):
    def attempt(rig, number):
        array = new_job(rig, tasks={"array": f"1-{number}"})
        return rig.post(path, make([f"{array}_{it + 1}" for it in range(number)]))

    return attempt


def short_ids(rig, number):
    return rig.post("waits", with_list(wait_for("LIST"), str(new_job(rig)), number))


def rows(rig, asked):
    array = new_job(rig, tasks={"array": "1-20000"})
    return len(rig.api("GET", f"jobs/{array}/tasks?limit={asked}").json()["tasks"])


def listing(command, flag):
    return lambda rig, n: rig.slurm(command, f"{flag}={','.join(names(n))}")


def past_job(number, **description):
    moment = "2020-01-01T00:00:00Z"
    times = {"submitted": moment, "started": moment, "ended": "2020-01-01T00:00:01Z", "seconds": 1}
    return {"id": str(number), "finish": "succeeded", "description": {"user": "ann"} | description} | times


def import_runs(rig, number):
    return rig.post("history", {"jobs": [past_job(it + 1) for it in range(number)]})


def kept_text(key, spell, length_of):
    def attempt(rig, size):
        rig.post("history", {"jobs": [past_job(size, **{key: spell(text(size))})]}).must()
        runs = rig.api("GET", "history").json()["jobs"]
        return length_of(next(it for it in runs if it["id"] in (size, str(size)))["description"][key])

    return attempt


LIMITS = [
    Limit("submission", 256 * M, body("jobs", job()), "256M", far=T, **large(G)),
    Limit("other", 32 * M, body("listings", {}), "32M", far=T, **large()),
    Limit("other-in-chunks", 32 * M, chunked, "32M", far=128 * M, **large()),
    Limit("piece-of-input", M, piece, "1M"),
    Limit("forwarded-input-declared", 16 * G, input_end, "16G", far=2**64 - 1),
    Limit("key", 128, lambda rig, n: rig.post("jobs", job(key=text(n)))),
    Limit("ids-of-a-wait", 10**6, ids("waits", wait_for), far=None, **large()),
    Limit("ids-of-a-listing", 10**6, ids("listings", lambda it: {"ids": it}), far=None, **large()),
    # The farthest is as many as a body can hold. The cap is six such bodies.
    Limit("ids-of-one-digit", 10**6, short_ids, far=8_000_000, **large(192 * M)),
    Cut("rows-of-a-page", 1000, rows, far=2**32 - 1),
    Limit("squeue-names", 10_000, listing("squeue", "--name"), far=19_000),
    Limit("sacct-accounts", 10_000, listing("sacct", "--accounts"), far=19_000),
    Limit("listing-users", 10_000, lambda rig, n: rig.post("listings", {"users": names(n)})),
    Limit("listing-partitions", 10_000, lambda rig, n: rig.post("listings", {"queues": names(n)})),
    Limit("history-import", 10_000, import_runs, **large()),
    Cut("history-command", 32 * K, kept_text("command", lambda it: [it], lambda it: len(it[0])), is_alone=True),
    Cut("history-script", 32 * K, kept_text("script", str, len), is_alone=True),
    Untried("history-runs", "2,000,000 runs take minutes to import, and are dropped only within the hour"),
    Untried("history-of-an-array", "it needs 100,000 tasks to run"),
]
