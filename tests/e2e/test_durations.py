"""How long calls last whose end, or whose start, no probe sees."""

import os
import subprocess

import pytest
from confinement import ORDINARY
from harness import FLUORO

MS = 10**6

# In a profile, preemption that the recorder does not see can stay with a bounded call.
UNDISTURBED = ["nice", "-n", -20] if os.geteuid() == 0 else []


@pytest.fixture
def program(project, compiler):
    project.build("durations.c", compiler=compiler)
    return project


def record(project, scene, *options):
    project.record("-q", "--budget", "off", *options, "./program", scene)


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_a_call_lasts_until_the_code_that_it_jumped_to_returns(program, mode):
    record(program, "sleeps", "--mode", mode)
    rows = program.functions()
    for name in ("commit", "flush_log"):
        assert rows[name]["max_ns"] >= 49 * MS and rows[name]["bounded"]
    assert not rows["main"]["bounded"]
    assert program.paths()["main;commit;flush_log"] == 10
    assert "could only be bounded" in program.fluoro("report").stdout


@pytest.mark.parametrize("mode", ["profile", "count", "trace"])
def test_a_chain_of_jumps_ends_whole_at_the_next_event(program, mode):
    record(program, "chains", "--mode", mode)
    chain = ["main;tidy;dispose", "main;tidy;dispose;discard", "main;tidy;dispose;discard;release"]
    assert program.paths() == {
        "main": 1,
        "main;tidy": 1000,
        **dict.fromkeys(chain, 2000),
        "main;tidy;discard": 500,
        "main;tidy;discard;release": 500,
    }
    rows = program.functions()
    assert not any(row["unfinished"] for row in rows.values())
    assert mode == "count" or all(rows[name]["bounded"] for name in ("dispose", "release"))


def test_a_wrapper_trips_its_trigger_and_its_figure_is_marked(program):
    record(program, "sleeps", "--mode", "flight", "--trigger", "flush_log>45ms")
    calls = program.json("slowest", "flush_log")["calls"]
    assert (calls[0]["ending"], calls[0]["triggered"]) == ("bounded", True)
    assert calls[0]["duration_ns"] >= 50 * MS
    assert "1. At most " in program.fluoro("slowest", "flush_log").stdout
    assert "[bounded]" in program.fluoro("replay").stdout


@pytest.mark.parametrize("mode", ["profile", "trace", "flight"])
def test_the_callers_own_wait_is_no_part_of_the_call(program, mode):
    """The second call has no event after it at all."""
    record(program, "idles", "--mode", mode)
    rows = program.functions()
    assert (rows["release"]["calls"], rows["release"]["unfinished"]) == (2, 0)
    assert rows["release"]["total_ns"] < rows["main"]["total_ns"] / 2


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_samples_give_the_caller_its_own_running_time(program, mode):
    record(program, "computes", "--mode", mode)
    rows = program.functions()
    assert rows["release"]["calls"] == 2000
    assert rows["release"]["total_running_ns"] < rows["compute"]["running_ns"] / 4


def test_a_counted_callees_time_is_not_that_of_the_jump_before_it(program):
    program.run(*UNDISTURBED, FLUORO, "record", "-q", "./program", "delegates")
    rows = program.functions()
    assert (rows["step"]["tier"], rows["release"]["tier"]) == ("counted", "timed")
    assert rows["release"]["total_running_ns"] < rows["main"]["total_running_ns"] / 10
    assert rows["step"]["running_ns"] > rows["main"]["total_running_ns"] / 2


def test_time_in_the_kernel_that_has_no_samples_stays_with_its_jump(program):
    filling = int(
        program.run(
            *UNDISTURBED, *ORDINARY, FLUORO, "record", "-q", "./program", "alternates"
        ).stdout
    )
    rows = program.functions()
    assert rows["fill"]["total_ns"] > 0.8 * filling
    assert rows["release"]["total_running_ns"] < rows["step"]["running_ns"] / 2


def holds_its_target(row, whole):
    total = row["total_running_ns"]
    return total > 0.8 * whole and row["running_ns"] < total / 5


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_a_function_called_through_a_pointer_keeps_what_it_jumped_to(program, mode):
    record(program, "dispatches", "--mode", mode)
    rows = program.functions()
    assert holds_its_target(rows["copy"], rows["main"]["total_running_ns"])


@pytest.mark.parametrize("flags", [[], ["-fno-plt"]])
def test_a_librarys_function_and_its_untraced_caller_each_keep_their_time(project, flags):
    library = project.write(
        "library.c",
        """#include <string.h>
        static char from[1 << 20], to[1 << 20];
        char *volatile source = from;
        void *copy(size_t size) { return memcpy(to, source, size); }""",
    )
    host = project.write(
        "host.c",
        """#include <stdio.h>
        #include <time.h>
        void *copy(size_t size);
        static long now(void) {
            struct timespec time;
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
            return time.tv_sec * 1000000000 + time.tv_nsec;
        }
        int main(void) {
            long copying = 0;
            while (now() < 600000000) {
                long start = now();
                copy(1 << 20);
                copying += now() - start;
                for (volatile int turn = 0; turn < 50000; turn++) {}
            }
            printf("%ld\\n", copying);
        }""",
    )
    project.build(library, "-shared", "-fPIC", output="library.so")
    project.run("gcc", "-O2", *flags, host, "./library.so", "-o", "host")
    copying = int(project.record("-q", "./host").stdout)
    row = project.functions()["copy"]
    assert row["total_running_ns"] == pytest.approx(copying, abs=60 * MS)
    assert row["running_ns"] < copying / 4
    assert project.json("report")["total_ns"] < 1.2 * project.json("info")["duration_ns"]


def test_xrays_formats_end_a_call_at_its_jump(program):
    record(program, "sleeps", "--mode", "trace")
    program.fluoro("export", "--format", "xray", "-o", "log")
    for log in ("log", "fluoro.data"):
        text = program.fluoro("xray", "account", "--format=csv", "-m", "program", log).stdout
        seconds = sorted(float(line.split(",")[7]) for line in text.splitlines()[1:])
        assert len(seconds) == 3 and seconds[1] < seconds[2] - 0.049


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_a_forked_child_is_in_its_inherited_calls_from_the_fork(program, mode):
    record(program, "forks", "--mode", mode)
    rows = program.json("report", "--per-thread")["functions"]
    (work,) = (row for row in rows if row["name"] == "work")
    (main,) = (row for row in rows if row["name"] == "main" and row["tid"] == work["tid"])
    assert main["total_ns"] >= work["total_ns"] + 99 * MS
    assert main["calls"] == 0


@pytest.mark.parametrize("mode", ["profile", "trace", "flight"])
def test_a_killed_threads_calls_end_when_it_does(project, mode):
    project.build("durations.c")
    project.record("-q", "--mode", mode, "./program", "dies", status=None)
    idle = project.functions()["idle"]
    info = project.json("info")
    assert idle["unfinished"] == 200
    assert idle["running_ns"] <= info["duration_ns"] * os.cpu_count()
    assert len({thread["end_ns"] for thread in info["threads"]}) > 100


def test_leaving_a_process_invents_no_long_call(project):
    """The program runs on while its ring is copied."""
    with subprocess.Popen([project.build("durations.c"), "serves"], stderr=subprocess.PIPE) as busy:
        try:
            busy.stderr.readline()
            options = ["--mode", "flight", "--budget", "off", "--memory", "8M", "--for", "200ms"]
            project.record("-q", "-p", busy.pid, *options)
        finally:
            busy.kill()
    calls = project.json("slowest", "request")["calls"]
    assert len(calls) > 10
    assert all((c["running_ns"] or 0) < MS for c in calls if c["ending"] == "unfinished")


def test_a_library_with_sleds_may_load_where_one_without_them_was(project):
    """The runtime remembers the addresses that it found untraced."""
    back = project.write(
        "back.c", '__attribute__((section("fixed"))) int answer(void) { return 1; }'
    )
    front = project.write("front.c", "int answer(void); int forward(void) { return answer(); }")
    host = project.write(
        "host.c",
        """#include <dlfcn.h>
        #include <stdio.h>
        int main(int count, char **paths) {
            for (int i = 1; i < count; i++) {
                void *back = dlopen(paths[i], RTLD_NOW | RTLD_GLOBAL);
                void *front = dlopen("./front.so", RTLD_NOW);
                int (*forward)(void) = dlsym(front, "forward");
                for (int turn = 0; turn < 100; turn++)
                    forward();
                printf("%p\\n", dlsym(back, "answer"));
                dlclose(front), dlclose(back);
            }
            return 0;
        }""",
    )
    library = ["-shared", "-fPIC"]
    placed = [*library, "-Wl,-Ttext-segment=0x30000000,--section-start=fixed=0x30040000"]
    project.run("gcc", "-O2", back, *placed, "-o", "plain.so")
    project.build(back, *placed, output="traced.so")
    project.build(front, *library, output="front.so")
    project.build(host)
    options = ["-q", "--mode", "trace"]
    first, second = project.record(
        *options, "./program", "./plain.so", "./traced.so"
    ).stdout.split()
    assert first == second
    assert project.paths()["main;forward;answer"] == 100
    calls = project.json("slowest", "forward")["calls"]
    assert sum(call["ending"] == "bounded" for call in calls) == 100
