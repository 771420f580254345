"""Programs for AArch64, under qemu-user. tests/check-cases runs the cases there too."""

import pytest
from harness import PROGRAMS, ROOT, Project
from random_programs import expected_paths, generate
from tools import aarch64_root
from xray_driver import EVERY_CALL, MODES, ONLY_MARKED, SOURCES, drive, session

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("aarch64")]

TARGET = "--target=aarch64-linux-gnu"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]


def cross(project, source, *flags, compiler="clang-22"):
    return project.build(source, TARGET, "-pthread", *flags, compiler=compiler)


def by_generic_timer(project, mode, *command):
    """Has a program record itself. The timed fast paths need this clock, and no recorder has it."""
    env = {"FLUORO_OPTIONS": f"mode={mode},output=fluoro.data"}
    done = project.run(QEMU[0], "-L", aarch64_root(project.folder), *command, env=env)
    assert project.json("info")["clock"] == "arch_sys_counter"
    return done


@pytest.fixture(scope="module")
def arm_steps(tmp_path_factory):
    return cross(Project(tmp_path_factory.mktemp("arm")), "record/steps.c")


@pytest.fixture(scope="module")
def arm_driver(tmp_path_factory):
    folder = Project(tmp_path_factory.mktemp("arm"))
    return cross(folder, SOURCES / "driver.cc", *ONLY_MARKED, "-rdynamic")


@pytest.mark.parametrize("mode", ["profile", "count", "trace", "flight"])
def test_aarch64_records_as_x86_64_does(project, steps, arm_steps, mode):
    script = ["calls", "1000", "tree", "5", "threads", "3", "nap", "30"]
    project.record("--mode", mode, steps, *script)
    native = project.paths()
    project.record("--mode", mode, "--budget", "off", arm_steps, *script)
    assert project.paths() == native
    assert native["main;outer"] == 1000
    assert project.json("info")["architecture"] == "aarch64"
    nap = project.functions()["nap"]
    assert nap["file"].endswith("steps.c")
    assert mode == "count" or nap["total_ns"] >= 30e6


@pytest.mark.parametrize("compiler", ["clang-14", "clang-19", "clang-22"])
def test_aarch64_random_program(project, compiler):
    cross(project, project.write("random.cc", generate(0)), "-w", compiler=compiler)
    wanted = expected_paths(project.record("-q", "--budget", "off", "./program").stdout)
    del wanted["ticks"]
    assert project.paths() == wanted


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_aarch64_timed_fast_paths(project, mode):
    source = project.write("random.cc", generate(0))
    program = cross(project, source, "-w", "-mbranch-protection=pac-ret")
    wanted = expected_paths(by_generic_timer(project, mode, program).stdout)
    del wanted["ticks"]
    assert project.paths() == wanted


def test_aarch64_durations_of_frequent_calls(project):
    source = """#include <unistd.h>
        __attribute__((noinline)) int nap(void) { return usleep(2000) + 1; }
        int main(void) { for (int i = 0; i < 200; i++) nap(); }"""
    program = cross(project, project.write("naps.c", source))
    by_generic_timer(project, "profile", program)
    row = project.functions("--raw")["nap"]
    assert 1.8e6 < row["median_ns"] <= row["p99_ns"] <= row["max_ns"] < row["total_ns"]
    assert row["total_ns"] >= 100 * 0.9 * row["median_ns"]


def test_aarch64_options_that_choose(project, arm_steps):
    options = ["--mode", "trace", "--skip", "inner", "--arg", "tag"]
    project.record(*options, arm_steps, "calls", "7", "tag", "4711")
    assert project.paths() == {"main": 1, "main;outer": 7, "main;tag": 1}
    assert "4711" in project.fluoro("replay").stdout


def test_aarch64_program_records_itself_by_the_generic_timer(project, arm_steps):
    by_generic_timer(project, "trace", arm_steps, "calls", "9", "nap", "50")
    assert project.paths()["main;outer"] == 9
    assert 49e6 < project.functions()["nap"]["total_ns"] < 10e9


@pytest.mark.parametrize("mode", MODES)
def test_aarch64_xray_modes(project, drivers, arm_driver, mode):
    script = session(mode, "outer=2 nest=3 custom=abc typed=de throw", EVERY_CALL)
    emulated = drive(project, arm_driver, script, before=QEMU)
    native = drive(project, drivers.ours(), script)
    assert emulated.answers == native.answers
    assert emulated.log.story() == native.log.story()
    assert emulated.log.calls()["leaf"] == 4


def test_aarch64_xray_handlers(project, drivers, arm_driver):
    script = (
        "handler=1 arg1=1 on_custom=1 on_typed=1 patch outer=1 custom=a typed=bc unpatch leaf=1"
    )
    emulated = drive(project, arm_driver, script, before=QEMU)
    assert emulated.answers == drive(project, drivers.ours(), script).answers
    assert "typed 9 bc" in emulated.answers


@pytest.mark.parametrize("processor", ["cortex-a53", "max"])
def test_aarch64_handlers_keep_the_vector_registers(project, processor):
    program = cross(project, PROGRAMS / "aarch64" / "vectors.c")
    assert project.run(*QEMU, "-cpu", processor, program).stdout == "2 0\n"


@pytest.mark.parametrize("processor", ["max", "max,sme_fa64=off,sve256=on"])
def test_aarch64_streaming_mode_outlasts_a_probe(project, processor):
    program = cross(project, PROGRAMS / "aarch64" / "streaming.c")
    env = {"FLUORO_OPTIONS": "mode=trace,output=fluoro.data"}
    assert project.run(*QEMU, "-cpu", processor, program, env=env).stdout == "0 0 2\n"
    assert project.functions()["nothing"]["calls"] == 2


def test_aarch64_patching_keeps_branch_protection(project):
    source = PROGRAMS / "aarch64" / "guarded.c"
    flags = ["-DLIBRARY", "-shared", "-fPIC", "-nostartfiles", "-mbranch-protection=bti"]
    project.build(source, TARGET, *flags, compiler="clang-22", output="guarded.so")
    program = cross(project, source, "./guarded.so")
    env = {"FLUORO_OPTIONS": "mode=count,output=fluoro.data"}
    assert project.run(*QEMU, "-cpu", "max", program, env=env).stdout == "stopped\n"
    assert project.functions()["find_bare"]["calls"] == 1


def test_an_emulated_program_changes_its_own_tiers(project):
    program = cross(project, "tiers.c")
    done = project.record(program, "counted", "churn", "signals")
    row = project.functions()["leaf"]
    assert (row["tier"], row["calls"]) == ("counted", int(done.stdout.split()[0]))


def test_an_aarch64_recording_opens(project):
    recording = ROOT / "tests" / "recordings" / "v1-aarch64.data"
    assert project.json("info", recording)["architecture"] == "aarch64"
    assert project.paths(recording)["main;outer"] == 3
