"""How kernels are compiled and kept."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numba import TypingError, njit, typeof

import kithrec
from kithrec.kernels.jit import helper, kernel, subroutine
from kithrec.kernels.structs import struct

FINGERPRINT = """
import numpy as np
from kithrec.kernels.hashing import stir
stir(prints := np.zeros(1, np.uint64), prints)
print(prints[0])
"""


@pytest.fixture
def install(tmp_path):
    shutil.copytree(Path(kithrec.__file__).parent, tmp_path / "kithrec", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def run(install, home="home"):
    """Returns the notes."""
    places = {"NUMBA_CACHE_DIR": "", "HOME": str(install / home), "XDG_CACHE_HOME": str(install / home)}
    command = [sys.executable, "-c", FINGERPRINT]
    done = subprocess.run(command, cwd=install, env=os.environ | places, capture_output=True, text=True, check=True)
    assert int(done.stdout) == 0xE220A8397B1DCDAF  # SplitMix64's first number.
    return done.stderr


def test_kernels_are_kept_until_any_of_their_files_changes(install):
    assert "Compiling" in run(install)
    assert run(install) == ""
    with (install / "kithrec/kernels/lanes.py").open("a") as file:
        file.write("\n")
    assert "Compiling" in run(install)


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder does not follow HOME")
def test_an_install_that_cannot_be_written_works(install):
    for blocker in ("kithrec/kernels/__pycache__", "file"):  # A file stops a folder from being made, even by root.
        (install / blocker).touch()
    assert "Compiling" in run(install)
    assert run(install) == ""
    assert "NUMBA_CACHE_DIR" in run(install, home="file")


LONG_KERNEL = """
from kithrec.kernels.jit import kernel

def double(number):
    return 2 * number

if __name__ == "__main__":
    import long_kernel
    kernel(long_kernel.double)(1)
"""
AHEAD = """
import sys
from kithrec.kernels import ahead
from kithrec.kernels.jit import awaits_caching, kernel
from long_kernel import double

print(awaits_caching(double))
ahead.start(double, sys.argv[1])
ahead.wait_for(double)
print(awaits_caching(double), kernel(double)(21))
"""


@pytest.mark.parametrize(("module", "compiles_here"), [("long_kernel", False), ("missing", True)])
def test_a_kernel_is_compiled_ahead_or_else_on_use(tmp_path, module, compiles_here):
    (tmp_path / "long_kernel.py").write_text(LONG_KERNEL)
    places = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", AHEAD, module]
    done = subprocess.run(command, env=os.environ | places, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", str(compiles_here), "42"]
    assert ("Compiling" in done.stderr) == compiles_here


@struct
class Inner(NamedTuple):
    values: np.ndarray


@struct
class Outer(NamedTuple):
    inner: Inner
    scale: float
    out: np.ndarray


@subroutine
def _scale(outer, place):
    outer.out[place] = outer.inner.values[place] * outer.scale


@helper
def _same(values):
    return values


def test_a_struct_is_compiled_for_the_types_of_its_fields():
    @kernel
    def scale(outer):
        for place in range(len(outer.out)):
            _scale(outer, place)

    for values in (np.arange(3.0), np.arange(6, dtype=np.int32)[::2]):
        scale(outer := Outer(Inner(values), 0.5, np.zeros(3)))
        assert outer.out.tolist() == (values / 2).tolist()


def test_a_helper_may_not_return_an_array():
    with pytest.raises(TypeError, match="_same may not return an array"):
        kernel(lambda values: _same(values)[0])(np.zeros(2))


def test_structs_of_different_layouts_get_different_symbols():
    ints, floats = (Outer(Inner(np.zeros(1, kind)), 0.5, np.zeros(1)) for kind in (np.int32, np.float64))
    assert typeof(ints).name != typeof(floats).name == typeof(floats._replace(scale=2.0)).name


def _move(source, target, row, column):
    target[row, column] = source[column, row] + len(source) - target.shape[1]
    target[row][0] = source[1][column]


@pytest.mark.parametrize(
    ("source", "row", "column"),
    [
        (np.arange(12.0).reshape(4, 3), -1, np.int32(-2)),
        (np.arange(12).reshape(4, 3) % 3 == 0, np.uint8(1), np.uint64(2)),
        (np.arange(12, dtype=np.int8).reshape(3, 4).T, 1, -3),
        (np.arange(24.0).reshape(4, 6)[:, ::2], -2, 1),
    ],
)
def test_indexing_is_as_in_numpy(source, row, column):
    found, expected = np.zeros((2, 3, 4), np.float32)
    kernel(_move, cached=False)(source, found, row, column)
    _move(source, expected, row, column)
    assert found.tolist() == expected.tolist()


def _extremes(a, b, c):
    return min(a, b), max(a, b), min(c, b, a), max(a, b, c)


@pytest.mark.parametrize("numbers", [(np.int32(-3), 2.5, np.uint8(7)), (np.nan, 1.0, 2.0), (1.0, np.nan, 0.0)])
def test_min_and_max_are_as_in_python(numbers):
    np.testing.assert_array_equal(kernel(_extremes, cached=False)(*numbers), _extremes(*numbers))


def test_new_arrays_have_their_shape_and_type():
    def describe(rows):
        counts = np.zeros((rows, 3), dtype=np.int32)
        plain = np.empty(rows)
        plain[0] = 0.1
        return counts.shape, counts.itemsize, counts[-1, -1], plain[0]

    compiled = kernel(describe, cached=False)
    assert compiled(2) == describe(2)
    with pytest.raises(ValueError, match="negative dimensions"):
        compiled(-1)


def test_other_users_of_numba_are_left_alone():
    def largest(values):
        return max(values)

    with pytest.raises(TypingError):
        kernel(largest, cached=False)(np.arange(3))
    assert gc.isenabled()
    assert njit(largest)(np.arange(3)) == 2
