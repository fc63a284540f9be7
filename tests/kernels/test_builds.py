"""The headers under the real CUDA compilers, which need no GPU."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gpuqueue import CompileError, include_dir
from gpuqueue.engine.gpu.nvrtc import compile_cubin
from gpuqueue.engine.native.launch import Counters, Launch
from tests.kernels.modules import HERE, ROOT

KERNELS = Path(include_dir())
PUBLIC_HEADERS = ["queues/consume.cuh", *(f"sync/{path.name}" for path in sorted(KERNELS.glob("sync/*.cuh")))]
OWNER = "struct Owner { __device__ Owner() {} __device__ Owner(const Owner&) {} int n; };"


@pytest.fixture
def nvrtc():
    pytest.importorskip("cupy", reason="NVRTC comes with CuPy")
    return lambda source, arch="90": compile_cubin(source, arch).read_bytes()


@pytest.fixture
def nvcc(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")

    def build(source, output="-cubin"):
        (tmp_path / "source.cu").write_text(source)
        command = ["nvcc", "-std=c++17", "-arch=sm_90", "-Werror=all-warnings", f"-I{KERNELS}", output]
        done = subprocess.run(
            [*command, "source.cu", "-o", "built"], cwd=tmp_path, capture_output=True, text=True
        )
        if done.returncode:
            raise CompileError(done.stdout + done.stderr)
        return (tmp_path / "built").read_bytes()

    return build


def check_kernels_are_built(build, source, *options):
    built = build(source, *options)
    names = re.findall(r"__global__ void (\w+)", source)
    assert names
    assert [name for name in names if name.encode() not in built] == []


@pytest.mark.parametrize(
    ("file_name", "arch"), [("sync.cu", "75"), ("sync.cu", "90"), ("consume.cu", "75"), ("queues.cu", "90")]
)
def test_nvrtc_builds_every_kernel(nvrtc, file_name, arch):
    check_kernels_are_built(nvrtc, (HERE / file_name).read_text(), arch)


@pytest.mark.parametrize(
    ("file_name", "output"), [("sync.cu", "-cubin"), ("consume.cu", "-cubin"), ("host_program.cu", "-c")]
)
def test_nvcc_builds_every_kernel_with_no_warning(nvcc, file_name, output):
    check_kernels_are_built(nvcc, (HERE / file_name).read_text(), output)


@pytest.mark.parametrize("path", ["examples/headers.py", "docs/headers.md"])
def test_nvrtc_builds_the_sources_that_readers_see(nvrtc, path):
    sources = re.findall(r'SOURCE = r"""(.*?)"""', (ROOT / path).read_text(), re.DOTALL)
    assert sources
    for source in sources:
        check_kernels_are_built(nvrtc, source)


@pytest.mark.parametrize("header", PUBLIC_HEADERS)
def test_a_public_header_stands_alone(nvrtc, header):
    assert b"alone" in nvrtc(f'#include "{header}"\nextern "C" __global__ void alone() {{}}')


def test_python_and_the_headers_agree_on_the_layout_of_a_launch():
    checks = [
        f"sizeof(gpuqueue::{mirror.__name__}) == {ctypes.sizeof(mirror)}" for mirror in (Launch, Counters)
    ]
    for mirror in (Launch, Counters):
        for name, *_ in mirror._fields_:
            field = "pass" if name == "pass_counters" else name
            checks.append(f"offsetof(gpuqueue::{mirror.__name__}, {field}) == {getattr(mirror, name).offset}")
    source = [
        "#include <cstddef>",
        '#include "queues/launch.cuh"',
        *(f"static_assert({check});" for check in checks),
    ]
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{KERNELS}", "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(source), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


MISUSES = {
    "PingPongQueues moves items as bytes": f"""
        #include "sync/ping_pong.cuh"
        {OWNER}
        __global__ void run(gpuqueue::PingPongQueues<Owner> queues) {{ queues.push(Owner()); }}""",
    "a queue moves an item between lanes as bytes": f"""
        #include "queues/consume.cuh"
        {OWNER}
        struct Stream {{
          struct Item {{ Owner owner; __device__ bool step(const Stream&) {{ return false; }} }};
          __device__ long long size() const {{ return 1; }}
          __device__ void get(long long, Item&, unsigned) const {{}}
        }};
        __global__ void run(gpuqueue::Queue queue) {{
          gpuqueue::consume<gpuqueue::Kind::kWarps>(Stream(), queue);
        }}""",
    "a unit that spawns must set kNestedSteps": """
        #include "queues/generation.cuh"
        struct Flat { struct Child {}; };
        template class gpuqueue::Generation<Flat, int>;""",
    "atomics work on numbers of 32 or 64 bits": """
        #include "atomic.cuh"
        __global__ void run(short* at) { gpuqueue::atomic::add(at, short(1)); }""",
    "a tally's sums are 64 bits wide": """
        #include "unit/tally.cuh"
        __global__ void run(gpuqueue::Tally<float> tally) {}""",
}


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize("message", MISUSES)
def test_a_misuse_fails_to_build_and_says_why(request, compiler, message):
    with pytest.raises(CompileError, match=f'static assertion failed with "{message}'):
        request.getfixturevalue(compiler)(MISUSES[message])
