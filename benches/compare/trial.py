"""Runs one entrant on one piece of work, inside scripts/lan, and prints its figures as JSON."""

import json
import os
import subprocess
import sys
import time

from contest import ENTRANTS, WORK, Entrant, Work

# Beyond its duration, a trial may take this many seconds to start and to drain.
SLACK = 8


def start(entrant: Entrant, work: Work, host: int, arguments: list[str]) -> subprocess.Popen:
    cores = sorted(os.sched_getaffinity(0))
    # The sender has a core to itself, and the receivers share the others. Whatever spins on one
    # thread is pinned, which Aeron in shared mode does not.
    core = cores[0] if host == 1 or len(cores) == 1 else cores[1 + host % (len(cores) - 1)]
    pin = ["taskset", "-c", str(core)] if entrant.pinned or (work.waiting == "spinning" and entrant.system != "Aeron") else []
    return subprocess.Popen(
        ["nsenter", f"--net=/run/netns/h{host}", *pin, *entrant.command, *arguments],
        env={**os.environ, **entrant.environment(work, host)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def await_listening(process: subprocess.Popen) -> None:
    said = []
    for line in process.stderr:
        if line.startswith("listening"):
            return
        said.append(line)
    sys.exit(f"{process.args} did not start: {''.join(said)}")


def measure(entrant: Entrant, work: Work, milliseconds: int) -> dict:
    duration = ["--duration", f"{milliseconds}ms"]
    if work.kind == "round-trip":
        spin = ["--spin"] if work.waiting == "spinning" else []
        receivers = [start(entrant, work, 2, ["pong", *spin])]
        sender = ["ping", "--json", *spin, *duration]
    else:
        receivers = [start(entrant, work, 2 + n, ["sink", "--json"]) for n in range(work.sinks)]
        rate = ["--rate", str(work.rate)] if work.rate else []
        subjects = ["--subjects", str(work.subjects)] if work.subjects else []
        separate = ["--separate"] if work.separate else []
        sender = ["source", "--size", str(work.size), "--wait-for", str(work.sinks), *rate, *subjects, *separate, *duration]
    for receiver in receivers:
        await_listening(receiver)
    processes = [start(entrant, work, 1, sender), *receivers]
    deadline = time.monotonic() + milliseconds / 1000 + SLACK
    try:
        reporters = processes[:1] if work.kind == "round-trip" else receivers
        reports = [json.loads(p.communicate(timeout=deadline - time.monotonic())[0]) for p in reporters]
    except (subprocess.TimeoutExpired, json.JSONDecodeError):
        return {"failed": True}
    finally:
        for process in processes:
            process.kill()
            process.wait()
    # The slowest sink counts.
    figures = min(reports, key=lambda report: report.get("rate", 0))
    # The tables show loss. Fanfare's sink also fails for events that are out of order or on the wrong subject.
    has_failed = entrant.system == "Fanfare" and any(reporter.returncode for reporter in reporters)
    if has_failed and not any(report.get("lost") for report in reports):
        return {"failed": True}
    if figures.get("events"):
        times = os.times()
        figures["cpu_ns"] = (times.children_user + times.children_system) * 1e9 / figures["events"]
        figures["lost"] = max(report["lost"] for report in reports)
    return figures


if __name__ == "__main__":
    if "LAN_HOSTS" not in os.environ:
        sys.exit("run this through benches/compare/run")
    entrant, work, milliseconds = map(int, sys.argv[1:])
    print(json.dumps(measure(ENTRANTS[entrant], WORK[work], milliseconds)))
