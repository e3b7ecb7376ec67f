"""Starts processes under caps, measures them and ends them."""

import ctypes
import multiprocessing
import os
import resource
import signal
import subprocess

# Only a hang takes this long, even on a busy machine.
PATIENCE = 120
PR_SET_CHILD_SUBREAPER = 36


def cap(pid, memory, cpu):
    """The caps are soft, so that a server's can be moved for the next limit."""
    for kind, most in (resource.RLIMIT_DATA, memory), (resource.RLIMIT_CPU, cpu), (resource.RLIMIT_CORE, 0):
        resource.prlimit(pid, kind, (most, resource.getrlimit(kind)[1]))


def spawn(words, environment, folder, stdin, stdout, stderr, memory, cpu):
    with open(stdin, "rb") as source, open(stdout, "ab") as out, open(stderr, "ab") as errors:
        return subprocess.Popen(
            words,
            env=environment,
            cwd=folder,
            stdin=source,
            stdout=out,
            stderr=errors,
            start_new_session=True,
            preexec_fn=lambda: cap(0, memory, cpu),
        )


class Launcher:
    """Runs commands from a process that stays small, since a child's peak memory starts at its parent's size."""

    def __init__(self):
        self.pipe, other = multiprocessing.Pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self.pipe.close()
                while True:
                    other.send(self.wait_for(spawn(*other.recv())))
            finally:
                os._exit(0)
        other.close()

    @staticmethod
    def wait_for(child):
        signal.signal(signal.SIGALRM, lambda *_: os.kill(child.pid, signal.SIGKILL))
        # The attempt as a whole has longer, so that this answer is always read.
        signal.alarm(PATIENCE // 2)
        _, status, usage = os.wait4(child.pid, 0)
        signal.alarm(0)
        child.returncode = os.waitstatus_to_exitcode(status)
        return child.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024

    def run(self, *how):
        """Takes what `spawn` does, and answers with the exit status, CPU seconds and peak memory."""
        self.pipe.send(how)
        return self.pipe.recv()


def stat(pid):
    """The fields after the name."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def cpu_of(pid):
    return sum(map(int, stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def peak_of(pid):
    with open(f"/proc/{pid}/status") as file:
        return sum(int(line.split()[1]) * 1024 for line in file if line.startswith("VmHWM:"))


def reset_peak(pid):
    with open(f"/proc/{pid}/clear_refs", "w") as file:
        file.write("5")


def has_ended(pid):
    """It is not reaped, so its CPU time can still be read."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)


def adopt_orphans():
    """So that `end_descendants` finds them."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def children():
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if int(stat(name)[1]) == os.getpid():
                yield int(name)
        except (OSError, IndexError):
            pass


def end_descendants(but=()):
    """Kills this process's children, and then theirs as they come to it."""
    while pids := [pid for pid in children() if pid not in but]:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
