import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from looplab.trials.channel import share
from looplab.trials.checking import difference

ARRAYS = arrays.arrays(
    st.sampled_from([np.bool_, np.uint8, np.int64, np.uint64, np.float32, np.float64]),
    arrays.array_shapes(min_dims=0, max_dims=3),
)


@given(ARRAYS, st.data())
def test_one_changed_value_is_always_found(reference, data):
    assert difference([reference.copy()], [reference]).count == 0
    output = reference.copy()
    place = data.draw(st.integers(0, output.size - 1))
    old, new = output.flat[place], data.draw(arrays.from_dtype(output.dtype))
    output.flat[place] = new
    found = difference([output], [reference])
    differs = old != new and not (old != old and new != new)
    assert (found.count, found.error > 0) == (differs, differs)


@pytest.mark.parametrize(
    ("output", "reference", "error"),
    [
        ([1.0, 9.0], [1.0, 8.0], 0.125),
        ([np.nan, 8.0], [1.0, 8.0], np.inf),
        ([np.inf, 1.0], [np.inf, 2.0], 0.5),
        ([-np.nan, -0.0], [np.nan, 0.0], 0),
        ([2**62 + 1], [2**62], 2.0**-62),
    ],
)
def test_the_error_is_a_share_of_the_largest_finite_value(output, reference, error):
    assert difference([np.array(output)], [np.array(reference)]).error == error


def test_the_worst_point_is_named_in_var_order():
    output, reference = np.zeros((2, 600, 700), np.uint8)
    output[500, 3] = 7
    assert difference([output], [reference]).example == "at [3, 500] it is 7, not 0"


@given(ARRAYS, st.data())
def test_shared_arrays_keep_their_values_and_strides(array, data):
    view = array[(*(data.draw(st.slices(n)) for n in array.shape), ...)].T
    _, copy = share([np.arange(3, dtype=np.uint8), view]).arrays
    np.testing.assert_array_equal(copy, view)
    assert (copy.flags.writeable, copy.flags.aligned) == (False, True)
    assert copy.strides == view.strides or not view.size
