"""A GPU's maths functions are the CPU's."""

import numpy as np
import pytest

from support.accuracy import computed, operands


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["tan", "pow", "erf"])
def test_a_kernel_and_the_host_agree_bit_for_bit(name, dtype):
    arrays = operands(name, dtype, 400)
    on_gpu = computed(name, arrays, "out.gpu_tile(x, xi, 64)", "host-cuda")
    np.testing.assert_array_equal(on_gpu, computed(name, arrays))
