"""RawModule, through g++ and shim.h. Unlike CuPy it checks each argument against the kernel's C signature."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from simulated_gpu import card
from simulated_gpu.arrays import ndarray

AVAILABLE = sys.platform == "linux" and shutil.which("g++")
KERNEL = re.compile(r"^KERNEL (\w+)\((.*?)\) \{(.*?)^\}", re.MULTILINE | re.DOTALL)
ENTRY = """
extern "C" int run_{name}(Dim* dims, void** args, unsigned long* sizes) {{
    const unsigned long wanted[] = {{{sizes}}};
    for (int i = 0; i < {count}; i++)
        if (sizes[i] != wanted[i]) return 1 + i;
    simulate([](void** args) {{ {name}({values}); }}, dims, args, {threaded});
    return 0;
}}"""
C_TYPES = {"bool": np.bool_, "int": np.int32, "float": np.float32, "double": np.float64}
for _name, _bits in {"char": 8, "short": 16, "int": 32, "long long": 64}.items():
    C_TYPES |= {f"signed {_name}": getattr(np, f"int{_bits}"), f"unsigned {_name}": getattr(np, f"uint{_bits}")}


def _entry(name, parameters, body):
    """It returns 0, or 1 + the place of an argument whose size is not its parameter's."""
    types = [parameter.rsplit(maxsplit=1)[0] for parameter in parameters.split(",")]
    values = ", ".join(f"*({kind}*)args[{place}]" for place, kind in enumerate(types))
    sizes = ", ".join(f"sizeof({kind})" for kind in types)
    return ENTRY.format(name=name, sizes=sizes, count=len(types), values=values, threaded=int("__syncthreads" in body))


@cache
def _compiled(code):
    entries = "".join(_entry(*kernel) for kernel in KERNEL.findall(code))
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover"] * ("asan" in os.getenv("LD_PRELOAD", ""))
    with tempfile.TemporaryDirectory() as folder:
        options = [
            "-O1",
            "-std=c++17",
            "-shared",
            "-fPIC",
            "-pthread",
            "-Wall",
            "-Werror",
            "-Wno-unused",
            "-Wno-int-in-bool-context",
            *sanitizers,
        ]
        command = [
            "g++",
            *options,
            "-include",
            Path(__file__).with_name("shim.h"),
            "-xc++",
            "-",
            "-o",
            f"{folder}/k.so",
        ]
        subprocess.run(command, input=(code + entries).encode(), check=True, env=os.environ | {"LD_PRELOAD": ""})
        return ctypes.CDLL(f"{folder}/k.so")


class RawModule:
    def __init__(self, *, code):
        self._library = _compiled(code)
        self._types = C_TYPES | {"real": np.float32 if "typedef float real" in code else np.float64}
        self._parameters = {name: parameters.split(",") for name, parameters, _ in KERNEL.findall(code)}

    def get_function(self, name):
        def kernel(grid, block, args):
            assert 0 < grid[0] < 2**31, grid
            assert 0 < grid[1] < 2**16, grid
            assert 0 < block[0] * block[1] <= 1024, block
            values = [self._value(name, *pair) for pair in zip(self._parameters[name], args, strict=True)]
            assert sum(value.nbytes for value in values) <= 4096
            card.launch(lambda: self._run(name, np.array([grid, block], np.uint32), values))

        return kernel

    def _value(self, name, parameter, argument):
        """The bytes that CuPy would pass. Like a real graph, they keep no array alive."""
        c_type, pointer = re.fullmatch(r"\s*(?:const )?([\w ]+?)(\*?) \w+", parameter).groups()
        if not pointer:
            is_struct = type(argument) is np.ndarray and argument.size == 1 and argument.dtype.names
            fits = type(argument) is self._types[c_type] if c_type in self._types else is_struct
        elif isinstance(argument, ndarray):
            knows_layout = argument.flags.c_contiguous or name.startswith("fused")
            fits, argument = argument.dtype == self._types[c_type] and knows_layout, argument.data.ptr
        else:
            fits = False
        if not fits:
            raise TypeError(f"{name}: {argument!r} does not fit {parameter.strip()}")
        return np.array(argument)

    def _run(self, name, dims, values):
        table = np.array([[value.ctypes.data for value in values], [value.nbytes for value in values]], np.uintp)
        if wrong := getattr(self._library, f"run_{name}")(dims.ctypes, table[0].ctypes, table[1].ctypes):
            raise TypeError(f"{name}: wrong size for {self._parameters[name][wrong - 1].strip()}")
