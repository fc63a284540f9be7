"""Compiles CUDA C++ with NVRTC, which needs no GPU."""

from __future__ import annotations

from pathlib import Path

from gpuqueue.core.errors import CompileError
from gpuqueue.engine.native.cache import cached_build
from gpuqueue.engine.native.headers import include_dir


def compile_cubin(
    source: str, arch: str = "90", fastmath: bool = False, most_registers: int | None = None
) -> Path:
    """The machine code of `source` for compute capability `arch`, from the cache if it is there."""
    from cupy.cuda import nvrtc

    # Left to the compiler, contraction would differ between queues, and so would the answers.
    options = ["-std=c++17", f"-arch=sm_{arch}", "--device-int128"]
    options += [*(["--use_fast_math", "-DGPUQUEUE_FASTMATH"] if fastmath else []), "--fmad=false"]
    options += [f"--maxrregcount={most_registers}"] if most_registers else []

    def build(target: Path) -> None:
        program = nvrtc.createProgram(source, "unit.cu", (), ())
        try:
            nvrtc.compileProgram(program, [*options, f"-I{include_dir()}"])
            target.write_bytes(nvrtc.getCUBIN(program) + b"\0")  # CuPy drops the last byte, a zero
        except nvrtc.NVRTCError:
            raise CompileError(f"NVRTC refused the code:\n{nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)

    return cached_build([source, *options, str(nvrtc.getVersion())], ".cubin", build)
