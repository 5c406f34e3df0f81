"""Names that a user may give, and that code which reads or cleans names gets wrong."""

import re

#: The names of a family become one when they are cleaned, or when the compiler adds its endings.
FAMILIES = [
    ["a b", "a_b", "a.b", "a-b", "a$b", "a  b"],
    ["größe", "gr__e", "grüße", "größe "],
    ["ﬁ", "fi", "ｆｉ"],  # Python takes these for one identifier
    ["行", "列", "θ", "🙂"],
    ["conv1.k", "conv1", "conv1.k.x", "conv1_k", "conv1.x", "conv1_x", "conv1x"],
    ["lambda", "for", "None", "in", "class", "lambda_", "def", "True"],
    ["linux", "int", "auto", "errno", "NULL", "and", "unix", "new"],
    ["hl", "np", "re", "out", "funcs", "outputs", "pipeline", "float", "Var", "Func", "run"],
    ["root", "inline", "outermost", "update", "TailStrategy", "arguments", "t1", "inputs"],
    ["y", "y_task", "y_vec", "y_unr", "yi", "yo", "y_task2", "y_vec2"],
    ["x", "x_task", "x_vec", "xi", "xo", "ro", "ri", "part", "u"],
    ["f", "f_2", "f_intm", "f_in", "f_edge", "f$1", "f1", "f.update(0)", "f.s0", "f_im"],
    ["r", "r_x", "r$x", "rx", "r[0]", "r_2"],
    ["1st", "_1st", "2", "-", " ", "__", "v0", "v1"],
    ['say "hi"', "it's", "back\\slash", "two\nlines", "a # b", "*/ c", "<b>&", "{0}%s", '"""'],
]
ENDINGS = ["_task", "_task", "_vec", "_unr", "_intm", "i", ".x"]
MADE = ["ro", "ri", "part", "lane", "strip", "task", "_0", "_1"]  # by advice and autoschedule
NEW_LOOPS = [f"v{n}" for n in range(6)]


def odd_names(rng, lines):
    """Other names for most of those that the source quotes, and for a schedule's first loops."""
    quoted = list(dict.fromkeys(re.findall(r'"([a-z]+\d*)"[,)]', "\n".join(lines))))
    groups = [
        ["x", "y", "c", *NEW_LOOPS],
        [name for name in quoted if re.fullmatch(r"r\d+", name)],
        [name for name in quoted if re.fullmatch(r"(f|in)\d+|[pqnwk]", name)][::-1],
    ]
    families, aliases = rng.sample(FAMILIES, 2), {}
    for group in groups:
        pool = [name for family in families for name in rng.sample(family, len(family))]
        pool = [name for name in dict.fromkeys(pool) if name not in (*quoted, *NEW_LOOPS)]
        for name in group:
            if rng.random() < 0.25:
                wish = name + rng.choice(ENDINGS)
                pool.insert(0, pool.pop(pool.index(wish)) if wish in pool else wish)
            if pool and pool[0].endswith(")") and name.startswith("in"):
                continue  # an input that is named like an update is renamed, and its data is lost
            if pool and f"{pool[0]}.x" in aliases.values() and name.startswith("r"):
                continue  # its RVar would have a Var's name, which is refused
            if pool and rng.random() < 0.85 and pool[0] not in map(aliases.get, group):
                aliases[name] = pool.pop(0)
    return aliases


def clashing_names(rng, algorithm):
    """An alias for each name, mostly one that the compiler would make out of another's alias."""
    definitions = [d for f in algorithm.functions.values() for d in f.definitions]
    loops = [v.partition(".")[0] for d in definitions for v in d.variables]
    funcs = [*algorithm.functions, *algorithm.inputs, *algorithm.parameters]
    aliases = {}
    for group, endings in (loops, ["_task", "_vec", "_unr", *"iovu"]), (funcs, ["_intm", "_in"]):
        given = []
        for name in rng.sample(sorted(set(group)), len(set(group))):
            while name not in aliases:
                if given and rng.random() < 0.7:
                    wish = rng.choice(given) + rng.choice(endings)
                else:
                    wish = rng.choice(rng.choice([*FAMILIES, *[MADE] * len(FAMILIES)]))
                if wish not in aliases.values() and not wish.endswith((".x", ")")):
                    given.append(aliases.setdefault(name, wish))
    return aliases
