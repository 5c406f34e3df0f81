"""loopc, Halide and NumPy on the same workloads: run time, compile time and distance from the roof.

Each compiler gets a fresh process and an empty cache for each round, in turns, and the best round
counts. A compile is the first realize less the fastest one. Ratios are loopc over Halide. "Of
roof" is the least time that this machine's measured bandwidth and peak allow, over loopc's time.
"""

import importlib
import json
import runpy
import statistics
from pathlib import Path

import click
import numpy as np
from measuring import fastest, in_fresh_process, seconds, tell_halide_the_size, warm_up

SUITES = [Path(__file__).with_name(name) for name in ("classic.py", "awkward.py")]


def build(compiler, suite, name):
    return runpy.run_path(str(suite))["WORKLOADS"][name](importlib.import_module(compiler))


def one_round(compiler, suite, name):
    hl = importlib.import_module(compiler)
    warm_up(hl)

    def realizer(*, edit):
        workload = build(compiler, suite, name)
        workload.tune()
        if edit:
            workload.edit()
        if compiler == "halide":
            tell_halide_the_size(workload.output, workload.shape)
        result = np.ones(workload.shape, workload.dtype)
        target = hl.Buffer(result)
        return workload, result, lambda: workload.output.realize(target)

    workload, result, realize = realizer(edit=False)
    cold, run = seconds(realize), fastest(realize)
    figures = {"run": run, "compile": cold - run}
    if workload.edit:
        _, _kept_alive, realize_edited = realizer(edit=True)
        figures["edit"] = seconds(realize_edited) - run
    return figures, result


def roof(suite, name):
    """The least seconds that the machine's ceilings allow, and the ceiling that sets them."""
    import loopc
    from loopc.api.roofline import roofline
    from loopc.runtime.quiet import carry_on

    workload = build("loopc", suite, name)
    workload.tune()
    plan = loopc.lower(workload.output, workload.shape[::-1])
    traffic = sum(binding.array.nbytes for binding in plan._snapshot.inputs.values())
    traffic += np.empty(workload.shape, workload.dtype).nbytes
    ceilings = roofline(plan.target, plan.cores, traffic, carry_on)
    flops = getattr(workload, "flops", 0)
    return max((traffic / ceilings.bandwidth, "bandwidth"), (flops / ceilings.peak, "peak"))


def on_numpy(suite, name):
    """NumPy's time and answer, if the workload has them."""
    workload = build("loopc", suite, name)
    if plain := getattr(workload, "numpy", None):
        return {"numpy": fastest(plain, least=2)}, plain(), workload.tolerance
    return {}, None, workload.tolerance


def measure(suite, name, rounds):
    row, answers, roofs = {"loopc": {}, "halide": {}}, {}, []
    for _ in range(rounds):
        for compiler, best in row.items():
            figures, answers[compiler] = in_fresh_process(one_round, compiler, suite, name)
            best |= {key: min(time, best.get(key, time)) for key, time in figures.items()}
        # In every round, as two virtual cores may for a while do the work of one, unseen.
        roofs.append(in_fresh_process(roof, suite, name))
    found, answers["numpy"], tolerance = in_fresh_process(on_numpy, suite, name)
    found["roof"], found["limit"] = min(roofs)
    ours = answers.pop("loopc").astype(float)
    for peer, answer in answers.items():
        if answer is not None:
            allowed = tolerance * np.abs(answer).max()
            np.testing.assert_allclose(ours, answer, 0, allowed, err_msg=f"loopc against {peer}")
    return row | found


def cells(row):
    def beside(key):
        if key not in row["loopc"]:
            return ""
        ours, theirs = row["loopc"][key], row["halide"][key]
        return f"{ours * 1e3:.4g} / {theirs * 1e3:.4g} = {ours / theirs:.2f}"

    numpy = f"{row['numpy'] * 1e3:.3g}" if "numpy" in row else ""
    roof = f"{row['roof'] / row['loopc']['run']:.0%} of {row['limit']}"
    return [beside("run"), numpy, roof, beside("compile"), beside("edit")]


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--suite", "suites", multiple=True, default=SUITES, type=click.Path(exists=True))
@click.option("--rounds", default=3, type=click.IntRange(1))
@click.option("--json", "report", type=click.File("w"), help="Also write the seconds here.")
def main(names, suites, rounds, report):
    known = {name: suite for suite in suites for name in runpy.run_path(str(suite))["WORKLOADS"]}
    if unknown := set(names) - set(known):
        raise click.UsageError(f"No workload {', '.join(unknown)}. There are {', '.join(known)}.")
    print("| Workload | Run, ms | NumPy, ms | Of roof | Compile, ms | After an edit, ms |")
    print("|---" * 6 + "|")
    rows = {}
    for name in names or known:
        try:
            rows[name] = measure(known[name], name, rounds)
            print("|", " | ".join([name, *cells(rows[name])]), "|", flush=True)
        except Exception as error:
            print(f"| {name} | failed: {' '.join(str(error).split())[:200]} |", flush=True)
    print()
    for key in ("run", "compile", "edit"):
        ratios = [r["loopc"][key] / r["halide"][key] for r in rows.values() if key in r["loopc"]]
        if ratios:
            print(
                f"{key}: geomean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
            )
    if report:
        json.dump(rows, report, indent=1)
    raise SystemExit(len(rows) < len(names or known))


if __name__ == "__main__":
    main()
