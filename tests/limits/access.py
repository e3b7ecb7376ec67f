"""users.md, monitoring.md and apps.md."""

import sqlite3
from contextlib import closing

from table import *

PASSWORD = "a good password"


def all_users_but_one(rig):
    """So many requests would take minutes, so one user's row is copied in the database."""
    add_user(rig, 0).must()
    with closing(sqlite3.connect(rig.home / "server/dandori.db", timeout=60)) as database, database:
        columns = ",".join(it[1] for it in database.execute("PRAGMA table_info(users)") if it[1] != "name")
        copy = f"INSERT INTO users (name, {columns}) SELECT ?, {columns} FROM users WHERE name = 'u0'"
        database.executemany(copy, zip(names(100_000 - 3, "copy")))


def add_user(rig, number):
    return rig.cli("user", "add", f"u{number}", "--account", "nobody")


def password(rig, length):
    return rig.cli("password", stdin=rig.file("password", text(length) + "\n"))


def wrong_passwords(rig, number):
    """The last try is with the right one."""
    user = f"u{number}"
    rig.post("users", {"name": user}).must()
    rig.api("PUT", f"passwords/{user}", {"new": PASSWORD}).must()
    for _ in range(number - 1):
        rig.post("sessions", {"user": user, "password": "a wrong password"})
    return rig.post("sessions", {"user": user, "password": PASSWORD})


def links(is_used):
    def attempt(rig, number):
        for _ in range(number):
            link = rig.post("links", {}).json()
            if is_used:
                rig.post("sessions", {"link": link["secret"]}).must()
        return len(rig.api("GET", "tokens").json()) - 1

    return attempt


def link_life(rig, span):
    return rig.cli("web", "--valid-for", span)


def audit_detail(rig, length):
    rig.post("projects/p", {"users": names(length)}).must()
    return len(rig.api("GET", "audit?limit=1").json()["entries"][0]["detail"].removesuffix("..."))


def receivers(spell):
    return lambda rig, n: rig.cli("notify", "set", "--on", "never", *spell(rig.hook_url, n))


def app(fields="", length=0):
    return f'title = "t"\ncommand = ["true"]\n{fields}\n#'.ljust(length, "x")


def app_with(fields):
    uses = ", ".join(f'"{{{name}}}"' for name in fields)
    tables = "".join(f"[fields.{name}]\n{keys}\n" for name, keys in fields.items())
    return f'title = "t"\ncommand = ["true", {uses}]\n{tables}'


def add_app(make):
    return lambda rig, n: rig.cli("app", "add", rig.file("a.toml", make(n)))


def fill(rig, fields, values):
    rig.api("PUT", "apps/a", {"text": app_with(fields)}).must()
    return rig.post("apps/a/jobs", {"values": values})


def form_values(rig, size):
    """Each value counts with a NUL. No one of them is over what Linux takes."""
    sizes = {name: size // 4 + (name == "f0") * (size % 4) for name in names(4, "f")}
    return fill(rig, dict.fromkeys(sizes, 'type = "long_text"'), {name: text(it - 1) for name, it in sizes.items()})


def workspace_files(rig):
    for path in names(1001, "in/n"):
        rig.api("PUT", f"workspace/file?path={path}", b"").must()


def form_paths(rig, number):
    return fill(rig, {"f": 'type = "files"'}, {"f": names(number, "in/n")})


def apps(everyone):
    return lambda rig, n: ("PUT", f"apps/a{n}", {"text": app(), "everyone": everyone})


def site_apps(rig, number):
    rig.server()
    (rig.home / "apps").mkdir(exist_ok=True)
    for name in names(number, "site"):
        (rig.home / "apps" / f"{name}.toml").write_text(app())
    return len(set(re.findall(rb'"name":"site\d+"', rig.api("GET", "apps").must().out)))


LIMITS = [
    Limit("users", 100_000, add_user, far=None, prepare=all_users_but_one, **large()),
    Limit("user-name", 64, lambda rig, n: rig.cli("user", "add", text(n), "--account", "nobody")),
    count("tokens", 1000, lambda rig, n: ("POST", "tokens", {}), taken=1, **large()),
    count("join-tokens", 1000, lambda rig, n: ("POST", "invitations", {"valid_for": 3600}), **large()),
    Cut("sessions", 20, links(is_used=True), far=None, is_alone=True),
    Cut("unused-links", 20, links(is_used=False), far=None, is_alone=True),
    Limit("link-life", "7d", link_life, past="7d1s", far="3650d"),
    Limit("password", 1024, password, far=M, **large()),
    Least("password-least", 10, password, past=9, **large()),
    Limit("wrong-passwords", 10, wrong_passwords, "too many", far=None, **large(refusal_cpu=5)),
    Untried("wrong-passwords-of-all", "tries come back by the clock, so on a busy machine the number is not fixed"),
    Untried("passwords-at-once", "further ones only wait"),
    Cut("audit-detail", 500, audit_detail),
    Untried("audit-entries-and-refusals", "10,000 refusals are noted only over days, at 30 in ten minutes"),
    Limit("notify-receivers", 10, receivers(lambda url, n: names(n, url))),
    Limit("notify-receiver-bytes", 2000, receivers(lambda url, n: [url.ljust(n, "x")])),
    Untried("notify-rates-and-backlog", "they need minutes of waiting, and 20,000 jobs that end"),
    Limit("app-file", 256 * K, add_app(lambda n: app(length=n)), "256K"),
    Limit("app-fields", 100, add_app(lambda n: app_with(dict.fromkeys(names(n), 'type = "text"')))),
    Limit("app-choices", 1000, add_app(lambda n: app_with({"f": f'type = "choice"\nchoices = {names(n)}'}))),
    Limit("app-values", 256 * K, form_values, "256K", far=M, is_alone=True),
    Limit("app-paths", 1000, form_paths, prepare=workspace_files, **large()),
    # Each file that is being read reserves a stack of 32M, which the cap counts though it is not used.
    count("apps-of-a-user", 200, apps(everyone=False), senders=1),
    count("apps-of-everyone", 200, apps(everyone=True), senders=1),
    Cut("apps-of-the-site", 200, site_apps, is_alone=True),
]
