"""NVRTC 12, with CuPy's names for its functions. CuPy for CUDA 13 loads NVRTC 13, which cannot build for a P100."""

import ctypes
from importlib.metadata import files

_path = next(file for file in files("nvidia-cuda-nvrtc-cu12") if file.name == "libnvrtc.so.12").locate()
ctypes.CDLL(next(_path.parent.glob("libnvrtc-builtins.so.*")))  # NVRTC looks for it by name alone
_library = ctypes.CDLL(_path)


def _call(name, *arguments):
    if status := getattr(_library, f"nvrtc{name}")(*arguments):
        raise RuntimeError(f"nvrtc{name} gave status {status}")


def _fetch(name, program):
    _call(f"Get{name}Size", program, ctypes.byref(size := ctypes.c_size_t()))
    _call(f"Get{name}", program, content := ctypes.create_string_buffer(size.value))
    return content


def createProgram(source, name, headers, header_names):
    assert not headers
    _call("CreateProgram", ctypes.byref(program := ctypes.c_void_p()), source.encode(), name.encode(), 0, None, None)
    return program


def compileProgram(program, options):
    _call("CompileProgram", program, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options)))


def getProgramLog(program):
    return _fetch("ProgramLog", program).value.decode()


def getCUBIN(program):
    return _fetch("CUBIN", program).raw


def destroyProgram(program):
    _call("DestroyProgram", ctypes.byref(program))
