"""Code that is hard to patch: the program stays right, and its calls are counted."""

import signal

import pytest
from live import expect_line, go_on, recording, running

RED_ZONE = """#include <stdio.h>
volatile long seen;
__attribute__((noinline)) void other(long k) { seen = -k; }
__attribute__((noinline)) void pick(long k) {
    volatile long keep = k * 3 + 1;
    if (k < 0) other(k); else seen = keep;
}
int main(int count, char **words) { pick(-count); pick(count + 13); printf("%ld\\n", seen); }
"""

# The carry in the distance of its jump back depends on PADDING.
LOOP = """#include <stdio.h>
volatile long left;
__attribute__((noinline)) void drain(void) {
    do __asm__ volatile(".fill %c0, 1, 0x90" : : "i"(PADDING)); while (--left > 0);
}
int main(void) {
    while (puts("ready") && !fflush(stdout) && getchar() != EOF)
        for (int i = 0; i < 10; i++) left = 50, drain();
}
"""
NO_CARRY, CARRY = 300, 225


def build_stock(project, source, *flags):
    """As XRay's users build, but with no runtime of XRay's."""
    sleds = ["-fxray-instrument", "-fxray-instruction-threshold=1", "-fnoxray-link-deps"]
    project.run("clang-14", *sleds, source, *flags, "-o", "program")
    return project.folder / "program"


@pytest.mark.parametrize("stock", [False, True], ids=["fluoro-cc", "stock"])
@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_a_tail_call_that_is_not_made_leaves_the_red_zone(project, stock, mode):
    source = project.write("pick.c", RED_ZONE)
    if stock:
        build_stock(project, source, "-Os")
    else:
        project.build(source, "-Os", compiler="clang-14")
    assert project.record("--mode", mode, "./program").stdout == "43\n"
    assert project.paths() == {"main": 1, "main;pick": 2, "main;pick;other": 1}


def test_every_executable_segment_is_patched(project):
    far = project.write("far.c", "volatile int seen; void far_away(void) { seen++; }")
    near = "void far_away(void); int main(void) { for (int i = 0; i < 9; i++) far_away(); }"
    project.build(far, "-mcmodel=large", "-c", compiler="clang-22", output="far.o")
    project.build(project.write("near.c", near), "far.o", "-fuse-ld=lld-22", compiler="clang-22")
    assert project.run("readelf", "-lW", "program").stdout.count(" R E ") == 2
    project.record("./program")
    assert project.paths() == {"main": 1, "main;far_away": 9}


@pytest.mark.parametrize("padding", [0, NO_CARRY, CARRY])
def test_a_loop_at_the_entry_of_a_stock_built_function(project, padding):
    build_stock(project, project.write("loop.c", LOOP), "-O2", f"-DPADDING={padding}")
    project.record("./program", input="\n")
    assert project.functions()["drain"]["calls"] == 10


@pytest.mark.parametrize("padding", [0, NO_CARRY, CARRY])
def test_a_loop_at_an_entry_on_attaching(project, padding):
    source = project.write("loop.c", LOOP)
    program = project.build(source, f"-DPADDING={padding}", compiler="clang-14")
    with running(project, program) as child:
        expect_line(child.stdout, "ready")
        with recording(project, "-p", child.pid) as recorder:
            expect_line(recorder.stderr, "attached")
            go_on(child)
            expect_line(child.stdout, "ready")
            recorder.send_signal(signal.SIGINT)
            recorder.wait()
    if padding == CARRY:
        # Two bytes of running code cannot be changed at once from outside.
        assert "drain" not in project.functions()
        assert "stayed off" in str(project.json("report")["incomplete"])
    else:
        assert project.functions()["drain"]["calls"] == 10
