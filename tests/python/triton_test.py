"""Kernels in Triton: on a GPU if there is one, and else in its interpreter."""

from functools import partial

import opmatch
import pytest
from triton_kernels import KERNELS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of NaN


@pytest.mark.parametrize("name", KERNELS)
def test_it_passes_and_its_bug_is_caught(name, randn):
    kernel, reference, shapes = KERNELS[name]
    examples = [randn(*shape) for shape in shapes]
    opmatch.assert_matches(kernel, reference, *examples, grad=name == "swiglu")
    result = opmatch.compare(partial(kernel, bug=True), reference, *examples)
    assert result.verdict == "wrong"
