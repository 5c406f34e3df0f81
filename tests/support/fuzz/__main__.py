"""Check a range of random cases, and count what was checked."""

import argparse
import json
import math
import os
import shlex
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from support.fuzz.checks import CHECKS, check_numbers, chosen_checks, numbered_case
from support.fuzz.isolation import Verdict
from support.fuzz.reducing import reduce

COMMAND = "PYTHONPATH=tests python -m support.fuzz"
CASES_A_REPORT = 500


def arguments():
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int, nargs="?", help="the first case that is not run")
    parser.add_argument(
        "--log", type=Path, help="add each verdict to this file, and skip the cases that it has"
    )
    parser.add_argument(
        "--check", action="append", choices=CHECKS, help="make only this check, on every case"
    )
    parser.add_argument(
        "--without", action="append", choices=CHECKS, default=[], help="leave this check out"
    )
    parser.add_argument("--target", default="host")
    parser.add_argument("--reduce", action="store_true", help="print a small case for each failure")
    parser.add_argument("--refusals", action="store_true", help="print refusals too")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    return parser.parse_args()


class Log:
    """A line of JSON for each case. Processes may share the file. Other runs' lines are ignored."""

    def __init__(self, path, run):
        self.path, self.run = path, run

    def read(self):
        lines = self.path.read_text().splitlines() if self.path and self.path.exists() else ()
        records = (record for record in map(json.loads, lines) if record["run"] == self.run)
        return {record["case"]: Verdict(*record["verdict"]) for record in records}

    def add(self, number, verdict):
        if self.path:
            line = json.dumps({"run": self.run, "case": number, "verdict": verdict}) + "\n"
            with self.path.open("ab", buffering=0) as file:  # one write, so that lines stay whole
                file.write(line.encode())


def commit():
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    found = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    return found.stdout.strip() or "no commit"


def report(number, verdict, args):
    checks = [verdict.check] if verdict.check else args.check or chosen_checks(number)
    if args.reduce:
        case, verdict = reduce(numbered_case(number), checks, args.target)
        print(case)
    options = [word for name in args.check or () for word in ("--check", name)]
    options += ["--target", args.target] * (args.target != "host")
    print(f"case {number}: {verdict.status}: {verdict.detail.rstrip()}")
    print(f"  {COMMAND} {shlex.join([str(number), *options])} --reduce", flush=True)


def summary(verdicts):
    statuses = Counter(verdict.status for verdict in verdicts.values())
    made = Counter(words for verdict in verdicts.values() for words in verdict.made)
    lines = [f"{count:7} {status}" for status, count in statuses.most_common()]
    lines += ["Checks:", *(f"{count:7} {words}" for words, count in made.most_common())]
    if failed := sorted(number for number, verdict in verdicts.items() if verdict.failed):
        lines.append(f"Failed: {' '.join(map(str, failed))}")
    return "\n".join(lines)


def main():
    args, began = arguments(), time.monotonic()
    os.environ["XDG_CACHE_HOME"] = os.devnull  # no code is kept on disk
    numbers = range(args.start, args.start + 1 if args.stop is None else args.stop)
    left_out = [f"without {name}" for name in args.without]
    log = Log(args.log, " ".join([commit(), args.target, *(args.check or ()), *left_out]))
    verdicts = {number: verdict for number, verdict in log.read().items() if number in numbers}
    pending = [number for number in numbers if number not in verdicts]
    for number, verdict in check_numbers(pending, args.check, args.target, args.without):
        verdicts[number] = verdict
        log.add(number, verdict)
        if verdict.failed or (args.refusals and verdict.status == "refused"):
            report(number, verdict, args)
        seconds = time.monotonic() - began
        if len(verdicts) % CASES_A_REPORT == 0:
            failures = sum(verdict.failed for verdict in verdicts.values())
            print(f"{len(verdicts)} cases, {failures} failed, {seconds:.0f} s", flush=True)
        if seconds > args.seconds:
            break
    print(f"{len(verdicts)} of {len(numbers)} cases, on {log.run}:\n{summary(verdicts)}")
    return int(any(verdict.failed for verdict in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
