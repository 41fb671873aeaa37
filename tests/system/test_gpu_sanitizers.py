"""The shim, the stand-in and the workload, all built with a sanitizer, under a real collector."""
import pytest

from gpu_harness import SHIM, STANDIN, STEPS, build_setting, by_name, needs_cuda, serving, with_shim
from harness import BUILD, ROOT, needs_root, run, stackfuse

pytestmark = [needs_root, needs_cuda]

# Older sanitizers cannot start where the kernel randomises many bits of an address.
NO_RANDOM_ADDRESSES = ["setarch", "-R"]


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def sanitized(request):
    """The program, and its environment."""
    build = BUILD / f"shim-{request.param.split(',')[0]}"
    toolkit = (f"-D{name}={build_setting(name)}"
               for name in ("CUDA_INCLUDE_DIR", "CUPTI_INCLUDE_DIR"))
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DSTACKFUSE_TESTS=ON",
        f"-DSTACKFUSE_SANITIZE={request.param}", *toolkit)
    run("ninja", "-C", build, "stackfuse-cuda", "standin_cupti13", "gpu-steps", timeout=600)

    def environment(modes):
        return with_shim(modes, shim=build / SHIM.name, cupti=build / STANDIN.relative_to(BUILD),
                         TSAN_OPTIONS="halt_on_error=1:atexit_sleep_ms=0")
    return build / STEPS.relative_to(BUILD), environment


def test_whole_life(sanitized):
    program, environment = sanitized
    env = environment("nested_ids=1,foreign_every=3")
    steps = ("slow_handler=150 late_handler=5 push background apis=5 graphs=20 threads=3000 "
             "churn=50 ranges=50 names=1500 sync reset sleep=250")
    variables = [f"{name}={env[name]}" for name in env if name.endswith("_INJECTION64_PATH")]
    stackfuse("record", "-o", "stackfuse.db", "--gpu-stacks", "64", "--", "env", *variables,
              *NO_RANDOM_ADDRESSES, program, *steps.split(), env=env)
    assert (by_name()["worker0"] >= 3000, by_name()["late"]) == (True, 5)


def test_collectors_come_and_go(sanitized):
    program, environment = sanitized
    with serving("init background", wrapper=NO_RANDOM_ADDRESSES, program=program,
                 env=environment("")) as server:
        for _ in range(3):
            with server.recorded():
                server("threads=500 ranges=5 sync")
            assert by_name()["worker0"] == 500
            server.wait_until_left_alone()
