"""Neighbouring elements are gathered as one word, which never leaves the array."""

import random
import re

import numpy as np
import pytest

import loopc as hl
from support.guarded import guarded

x = hl.Var("x")


def sampled(table, columns, places):
    """The sum of some columns of a table, at rows that are data."""
    source, rows = hl.Buffer(table, name="table"), hl.Buffer(places, name="rows")
    row, out = hl.clamp(rows[x], 0, len(table) - 1), hl.Func("out")
    out[x] = sum(hl.f64(source[column, row]) * (column + 1) for column in columns)
    return out.vectorize(x, 8)


def test_three_channels_take_one_load_for_each_lane():
    out = sampled(np.ones((999, 3), np.uint8), range(3), np.ones(64, np.int32))
    code = hl.lower(out, [64], target="x86-64-linux-avx2").compile().llvm_ir
    assert "load i8" not in code and len(re.findall(r"load i32, .* align 1\b", code)) == 8


@pytest.mark.parametrize("seed", range(16))
def test_any_columns_of_any_type_are_right_to_the_first_and_last_element(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    dtype = ["uint8", "int8", "int16", "float16", "float32", "uint8", "int32", "uint8"][seed % 8]
    height, width = rng.choice([1, 2, 300]), rng.choice([3, 3, 4, 7])
    columns = sorted(rng.sample(range(width), rng.randint(2, width)) if seed % 3 else range(width))
    values = numbers.integers(-100, 100, (height, width)).astype(dtype)
    places = np.int32([0, height - 1, *numbers.integers(0, height, 22)])
    expected = sum(values[places, column].astype(float) * (column + 1) for column in columns)
    for at_end in (False, True):
        out = sampled(guarded(values, at_end=at_end), columns, places)
        np.testing.assert_array_equal(hl.lower(out, [24]).compile()(), expected)
