"""A process under seccomp is recorded if its filter allows that, and is otherwise left alone."""

import os
import platform
import re

import pytest
from confinement import as_root, attach, cause_while_it_runs, has_calls, refusal, unharmed
from harness import FLUORO, ROOT, Project
from live import expect_line, go_on, recording, until

pytestmark = pytest.mark.unsanitized

x86_64_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="PR_SET_TSC is x86's")


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    """Each system call's number, by name."""
    text = Project(tmp_path_factory.mktemp("numbers")).run(
        "gcc", "-E", "-dM", "-xc", "-", input="#include <sys/syscall.h>"
    )
    return dict(re.findall(r"#define __NR_(\w+) (\d+)", text.stdout))


def documented():
    text = (ROOT / "docs/guarantees.md").read_text()
    return re.findall(r"\w+", text.split("## Sandboxes")[1].split("```")[1])


def allowing(numbers, names):
    return ["allow", " ".join(numbers[name] for name in names)]


def test_the_documented_calls_are_those_that_are_tried():
    table = (ROOT / "src/format/system_calls.h").read_text()
    assert documented() == sorted(set(re.findall(r"(?:NEEDED|OPTIONAL)\((\w+),", table)))


@pytest.mark.parametrize("mode", ["profile", "count", "trace", "flight"])
def test_the_documented_calls_are_enough(project, confined, numbers, mode):
    with recording(project, "--mode", mode, confined, *allowing(numbers, documented())) as recorder:
        expect_line(recorder.stdout, "up")
        go_on(recorder)
        assert recorder.wait(60) == 0, recorder.stderr.read()
    assert project.functions()["work_once"]["calls"] == 4


@as_root
@pytest.mark.parametrize("mode", ["profile", "count", "trace", "flight"])
def test_they_are_enough_to_attach_and_to_lose_the_recorder(project, confined, numbers, mode):
    with unharmed(project, confined, *allowing(numbers, documented())) as program:
        attach(project, program.pid, "--mode", mode)
        with recording(project, "-p", program.pid, "--mode", mode) as recorder:
            expect_line(recorder.stderr, "attached")
            until(lambda: has_calls(project, recorder.pid))
            recorder.kill()


@as_root
def test_a_refusal_names_what_to_allow(project, confined, numbers):
    fewer = [name for name in documented() if name not in ("flock", "tgkill")]
    with unharmed(project, confined, *allowing(numbers, fewer)) as program:
        said = refusal(project, program.pid)
    assert "seccomp" in said
    assert said.endswith("Allow flock, tgkill\n")
    with unharmed(project, confined, "refuse", numbers["mremap"]) as program:
        assert refusal(project, program.pid).endswith("Allow mremap\n")
    assert not list(project.folder.iterdir())


@as_root
def test_a_sleep_outlives_the_reading_of_its_filter(project, confined, numbers):
    calls = [name for name in [*documented(), "poll", "ppoll"] if name in numbers]
    with unharmed(project, confined, "poll", *allowing(numbers, calls)) as program:
        attach(project, program.pid)


@as_root
@pytest.mark.parametrize("attached", [True, False])
def test_the_recorder_dies_under_a_filter_against_writable_code(project, confined, attached):
    if attached:
        with unharmed(project, confined, "nowx") as program:
            attach(project, program.pid)
            with recording(project, "-p", program.pid, "--mode", "trace") as recorder:
                expect_line(recorder.stderr, "attached")
                until(lambda: has_calls(project, recorder.pid))
                recorder.kill()
        return
    with recording(project, "--mode", "trace", confined, "nowx") as recorder:
        expect_line(recorder.stdout, "up")
        recorder.kill()
        recorder.wait(60)
        go_on(recorder)
        assert recorder.stdout.read() == "done\n"


@pytest.mark.parametrize("recorder_too", [False, True])
def test_a_program_that_starts_under_a_filter_against_writable_code(
    project, confined, steps, recorder_too
):
    sandbox, record = [confined, "nowx", "exec"], [FLUORO, "record"]
    project.run(*(sandbox + record if recorder_too else record + sandbox), steps, "calls", 7)
    assert project.functions()["inner"]["calls"] == 7
    assert project.json("report")["incomplete"] == []


@pytest.fixture(scope="module")
def launchers(tmp_path_factory, confined):
    """Builds of `confined` whose runtime is linked, is preloaded, and is absent."""
    project = Project(tmp_path_factory.mktemp("launchers"))
    for name, flags in {"preloaded": [], "unseen": ["-static"]}.items():
        source = ROOT / "tests/programs/record/confined.c"
        project.run("gcc", "-O2", "-pthread", *flags, source, "-o", name)
    return {"linked": confined} | {name: project.folder / name for name in ("preloaded", "unseen")}


@pytest.mark.parametrize("launcher", ["linked", "preloaded", "unseen"])
def test_a_program_outlives_the_filter_that_it_inherits(
    project, launchers, steps, numbers, launcher
):
    sandbox = [launchers[launcher], "refuse", numbers["mount"], "kill", numbers["flock"], "exec"]
    assert "under a seccomp filter" in cause_while_it_runs(project, *sandbox, steps)


@pytest.mark.parametrize("launcher", ["preloaded", "unseen"])
def test_the_preloaded_runtime_makes_no_call_under_it(project, launchers, numbers, launcher):
    sandbox = [launchers[launcher], "kill", numbers["membarrier"], "exec"]
    assert project.record(*sandbox, "echo", "alive", status=None).stdout == "alive\n"


@pytest.mark.parametrize("launcher", ["linked", "preloaded"])
def test_harmless_filters_are_inherited_through_a_shell(
    project, launchers, steps, numbers, launcher
):
    sandbox = [launchers[launcher], "refuse", numbers["madvise"], "kill", numbers["mount"], "exec"]
    project.record(*sandbox, "sh", "-c", f"{steps} calls 7; true")
    assert project.functions()["inner"]["calls"] == 7
    assert causes(project) == []


MODES = ["profile", "count", "trace", "flight"]


@pytest.fixture(scope="module")
def jailed(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("jailed")).build("record/jailed.c", "-pthread")


def causes(project):
    return [each["why"] for each in project.json("report")["incomplete"]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("how", ["kill", "trap", "fail", "twice", "all", "worker"])
def test_a_filter_that_the_program_installs_costs_no_call(project, jailed, how, mode):
    assert project.record("--mode", mode, jailed, how).stdout == "done\n"
    rows = project.functions()
    assert (rows["work"]["calls"], rows["descend"]["calls"]) == (20000, 3001)
    assert causes(project) == []


@pytest.mark.parametrize("mode", ["profile", "count", "trace"])
def test_signals_that_a_filter_forbids_blocking(project, jailed, mode):
    ticks = int(project.record("--mode", mode, jailed, "signals").stdout.split()[0])
    lost = project.json("report")["lost_events"]
    assert ticks - lost <= project.functions()["idle"]["calls"] <= ticks


@pytest.mark.parametrize("mode", MODES)
def test_strict_mode(project, jailed, mode):
    done = project.run(jailed, "strict", status=None)
    said = project.record("--mode", mode, jailed, "strict", status=done.returncode)
    assert said.stdout == done.stdout
    if done.stdout:  # in a container, a filter rules strict mode out
        assert project.functions()["work"]["calls"] == 20000
        assert all("strict mode" in why for why in causes(project))


@pytest.mark.parametrize("how", ["kill", "all", "probe"])
@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_the_wrappers_change_nothing(project, how, flags):
    program = project.build("record/jailed.c", "-pthread", *flags)
    assert project.run(program, how).stdout == project.record(program, how).stdout == "done\n"


def test_a_filter_under_the_preloaded_runtime(project):
    project.run("gcc", "-O2", "-pthread", ROOT / "tests/programs/record/jailed.c", "-o", "plain")
    for how in ["kill", "all", "probe"]:
        assert project.record("--patch", "work", "./plain", how).stdout == "done\n"
        assert project.functions()["work"]["calls"] == 20000


def test_another_wrapper_is_still_called(project, jailed):
    source = """#include <unistd.h>
        int prctl(int option, ...) { write(1, "mine\\n", 5); _exit(0); }"""
    project.run("gcc", "-shared", "-fPIC", project.write("mine.c", source), "-o", "mine.so")
    assert project.run(jailed, "kill", env={"LD_PRELOAD": "./mine.so"}).stdout == "mine\n"


def test_a_filter_that_is_installed_after_attaching(project, jailed):
    with unharmed(project, jailed, "later") as program:
        with recording(project, "-p", program.pid) as recorder:
            expect_line(recorder.stderr, "attached")
            until(lambda: has_calls(project, recorder.pid, "idle"))
            go_on(program)
            assert recorder.wait(60) == 0
        program.wait(60)
    assert project.functions()["descend"]["calls"] == 3001


@pytest.mark.parametrize("mode", MODES)
def test_what_a_filter_costs_is_counted_with_its_cause(project, confined, numbers, mode):
    done = project.record("--mode", mode, confined, *allowing(numbers, []), input="\n")
    assert done.stdout == "up\ndone\n"
    # The threads are recorded. The child cannot map a buffer.
    assert project.functions()["work_once"]["calls"] == 3
    assert project.json("report")["lost_events"] > 0
    assert {"seccomp filter" in why for why in causes(project)} == {True}
    assert "--memory" not in done.stderr


def test_a_death_by_a_filter_that_went_unseen_says_what_to_allow(project, jailed):
    done = project.record("--quiet", jailed, "raw", status=159)
    assert ", ".join(documented()) in done.stderr


@pytest.mark.parametrize("inherited", [False, True])
def test_a_library_under_a_filter_against_writable_code(project, confined, inherited):
    source = project.write("part.c", '__attribute__((noipa)) void in_library(void) { asm(""); }')
    project.build(source, "-shared", "-fPIC", output="part0.so")
    command = [confined, "nowx", *(["exec", confined] * inherited), "load", "./part%ld.so", 1]
    assert project.run(*command, input="\n").stdout == "up\ndone\n"
    project.record(*command, input="\n")
    rows = project.functions()
    assert rows["in_library"]["calls"] == rows["work"]["calls"]
    assert causes(project) == []
    if os.geteuid() == 0:
        with unharmed(project, *command) as program:
            attach(project, program.pid, function="in_library")
        assert causes(project) == []


@x86_64_only
@pytest.mark.parametrize("mode", ["profile", "trace", "flight"])
def test_a_program_that_forbids_itself_the_counter_is_still_timed(project, jailed, mode):
    project.record("--mode", mode, jailed, "tsc")
    rows = project.functions()
    assert rows["work"]["calls"] == 20000
    assert 19e6 < rows["nap"]["total_ns"] < 60e9
    assert ["PR_SET_TSC" in why for why in causes(project)] == [True]


@x86_64_only
def test_count_needs_no_counter(project, confined):
    project.record("--mode", "count", confined, "tsc", input="\n")
    assert project.functions()["work_once"]["calls"] == 4
    project.run(confined, "tsc", input="\n", env={"FLUORO_OPTIONS": "mode=count"})
    with unharmed(project, confined, "tsc") as program:
        attach(project, program.pid, "--mode", "count")
        assert "only --mode count" in refusal(project, program.pid)


@as_root
def test_a_containers_filter_from_outside(project, confined, numbers):
    with unharmed(project, confined, "refuse", numbers["mount"], "leader") as program:
        attach(project, program.pid)


def test_a_containers_filter_from_inside(project, confined, numbers):
    script = f"""mkfifo in out; {confined} <in >out & exec 3>in 4<out; read up <&4
        {FLUORO} record -p $! --for 100ms || exit; echo >&3; wait $!"""
    project.run(confined, "refuse", numbers["ptrace"], "exec", "sh", "-c", script)
    assert project.json("report")["incomplete"] == []


def test_a_filter_that_cannot_be_read_is_not_trusted(project, confined, numbers):
    with unharmed(project, confined, "nocaps", "refuse", numbers["mount"]) as program:
        command = ["nocaps", "refuse", numbers["swapon"], "exec", FLUORO, "record", "-p"]
        said = project.run(confined, *command, program.pid, status=125).stderr
    assert "cannot be checked" in said
    assert ", ".join(documented()) in said


def test_capturing_under_a_filter_that_the_program_installs(project, confined, numbers):
    steps = allowing(numbers, documented())
    project.record("--capture", "work@what", confined, *steps, input="\n")
    assert any("process_vm_readv" in each["why"] for each in project.json("report")["incomplete"])


@as_root
def test_attaching_to_capture_tries_one_more_call(project, confined, numbers):
    capture = ["--capture", "work@what"]
    with unharmed(project, confined, *allowing(numbers, documented())) as program:
        assert refusal(project, program.pid, *capture).endswith(" process_vm_readv\n")
    calls = [*documented(), "getrusage", "process_vm_readv"]
    with unharmed(project, confined, *allowing(numbers, calls)) as program:
        attach(project, program.pid, *capture)
    assert project.json("report")["incomplete"] == []
