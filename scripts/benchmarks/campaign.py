"""Runs self-checking programs on faulty replicas until enough faults have been injected.

A job's number decides its program, its replicas and its faults. Each job has a faulty daemon of its
own, whose log says how many faults it really injected.
"""
from __future__ import annotations

import itertools
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from benchmarks.harness import PATIENCE_SECONDS, Bench, BenchError, Remote, Row

ARRANGEMENTS = ("faulty,sound", "sound,faulty", "faulty,faulty", "faulty,sound,sound", "sound,faulty,faulty")
REPORTED = ("mismatches", "replays", "repairs", "checkpoints", "retired_replicas", "unverified_steps")
MOST_WORKERS = 6  # More only queue for the GPU.
MOST_FAILURES = 20


def wrong_bytes(output: str) -> int:
    counted = re.search(r"WRONG (\d+) bytes", output)
    return int(counted[1]) if counted else int("got == visible" in output)  # stateful does not count them.


def injected_faults(faulty: Remote) -> Counter[str]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while faulty.job_servers() and time.monotonic() < deadline:
        time.sleep(0.02)
    faulty.stop()
    tally: Counter[str] = Counter()
    log = faulty.log.read_text()
    for line in re.finditer(r"injected (\d+) transfer faults and (\d+) memory faults", log):
        tally.update(transfer=int(line[1]), memory=int(line[2]))
    return tally


def run_job(bench: Bench, number: int) -> Counter[str]:
    choose = random.Random(number).choice
    faults = (f"transfer={choose((0.03, 0.1))},memory={choose((0.03, 0.1))},seed={number},"
              f"bits={choose((1, 1, 2, 8))}")
    arrangement = ARRANGEMENTS[number % len(ARRANGEMENTS)]
    period = choose(("0.02", "0.2", "60"))
    program = ["stateful", "300"] if number % 3 == 0 else ["random_calls", str(number), "1500"]

    faulty = Remote(bench, faults=faults)
    servers = arrangement.replace("faulty", faulty.name).replace("sound", bench.remote().name)
    environment = {**faulty.environment, "DSCUDA_SERVER": servers, "DSCUDA_CP_PERIOD": period,
                   "DSCUDA_REPORT": str(faulty.report)}
    try:
        done = subprocess.run([*faulty.prefix, bench.program(program[0]), *program[1:]], env=environment,
                              capture_output=True, errors="replace", timeout=PATIENCE_SECONDS)
        wrong = wrong_bytes(done.stdout)
        last_words = done.stderr[-600:] + done.stdout[-200:]
        failure = f"status {done.returncode}\n{last_words}" if done.returncode else ""
    except subprocess.TimeoutExpired:
        wrong, failure = 0, f"no end in {PATIENCE_SECONDS} s"
    if failure:
        print(f"campaign: {' '.join(program)} on {arrangement} with {faults} and DSCUDA_CP_PERIOD={period}: "
              f"{failure}", file=sys.stderr)

    tally = injected_faults(faulty)
    tally.update(jobs=1, wrong=wrong, errors=int(bool(failure) and not wrong), failures=int(bool(failure)))
    if faulty.report.exists():
        report = faulty.last_report()
        tally.update({key: report[key] for key in REPORTED})
    return tally


def measure(bench: Bench) -> list[Row]:
    bench.remote()  # The workers share it.
    workers = min(MOST_WORKERS, max(2, len(os.sched_getaffinity(0)) // 2))
    numbers = itertools.count(1)
    total: Counter[str] = Counter()
    start = time.monotonic()

    def injected() -> int:
        return total["transfer"] + total["memory"]

    with ThreadPoolExecutor(workers) as pool:
        running: set[Future[Counter[str]]] = set()
        while True:
            while len(running) < workers and injected() < bench.faults and total["failures"] < MOST_FAILURES:
                running.add(pool.submit(run_job, bench, next(numbers)))
            if not running:
                break
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for job in finished:
                total.update(job.result())
            if total["jobs"] >= 5 and injected() == 0:
                raise BenchError("the daemons' logs show no injected fault")

    def count(name: str, key: str) -> Row:
        return Row(name, "", None, total[key])

    def none_of(name: str, key: str) -> Row:
        return Row(name, "", None, total[key], "= 0", total[key] == 0)

    return [Row("faults injected", "", None, injected(), f">= {bench.faults}", injected() >= bench.faults),
            count("in transfers", "transfer"), count("in memory", "memory"), count("jobs", "jobs"),
            *(count(key.replace("_", " "), key) for key in REPORTED),
            none_of("jobs that ended in an error", "errors"), none_of("wrong bytes delivered", "wrong"),
            Row("time taken", "s", None, time.monotonic() - start)]
