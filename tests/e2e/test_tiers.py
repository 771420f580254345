"""The budget: which functions become counted, and that their counts stay exact."""

import os
import signal

import pytest
from harness import FLUORO, Project
from live import child_of, expect_line, go_on, recording, running

pytestmark = pytest.mark.unsanitized

SLOW_NS = 20_000_000
# Root may ptrace a process that forbids it, unless it gives that up.
WITHOUT_PTRACE = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module", name="tiers")
def tiers_program(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("tiers")).build("tiers.c", "-pthread")


def leaf_calls(output):
    return int(output.split()[-2])


def tier_and_calls(row):
    return row["tier"], row["calls"]


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--mode", "flight", "--memory", "2G"],
        ["--mode", "trace", "--budget", "5%"],
        ["--mode", "count", "--budget", "5%"],
    ],
    ids=["default", "flight", "trace", "count"],
)
def test_counts_are_exact_in_threads_in_children_and_after_sigkill(project, tiers, options):
    work = ["counted", "threads", "churn", "fork", "raw-fork", "kill"]
    done = project.record(*options, tiers, *work, status=128 + signal.SIGKILL)
    assert tier_and_calls(project.functions()["leaf"]) == ("counted", leaf_calls(done.stdout))
    assert project.json("report")["lost_events"] == 0


def test_no_call_is_missed_as_threads_and_handlers_change_tier(project, tiers):
    done = project.record(tiers, "threads", "signals", "timed", "counted", "threads")
    assert tier_and_calls(project.functions()["leaf"]) == ("counted", leaf_calls(done.stdout))


def test_counts_are_kept_by_thread_and_add_up_when_merged(project, tiers):
    done = project.record(tiers, "counted", "threads")
    rows = project.json("report", "--per-thread")["functions"]
    calls = sorted(row["calls"] for row in rows if row["name"] == "leaf")
    assert calls[:4] == [2_000_000] * 4
    assert sum(calls) == leaf_calls(done.stdout)
    project.fluoro("merge", "fluoro.data", "fluoro.data", "-o", "twice.data")
    assert tier_and_calls(project.functions("twice.data")["leaf"]) == ("counted", 2 * sum(calls))


def test_a_handler_stays_timed_and_its_helper_does_not(project, tiers):
    done = project.record(tiers, "requests")
    rows, helpers = project.functions(), int(done.stdout.split()[1])
    assert tier_and_calls(rows["handle_request"]) == ("timed", helpers // 10000)
    assert tier_and_calls(rows["helper"]) == ("counted", helpers)
    assert rows["helper"]["median_ns"] is not None


@pytest.mark.parametrize(
    "arguments", [["short"], ["--budget", "off", "busy"], ["--mode", "count", "busy"]]
)
def test_every_call_is_timed_in_a_short_run_and_with_no_budget(project, tiers, arguments):
    done = project.record(*arguments[:-1], tiers, arguments[-1])
    assert tier_and_calls(project.functions()["leaf"]) == ("timed", leaf_calls(done.stdout))
    assert project.paths()["main;leaf"] == leaf_calls(done.stdout)


def test_a_function_that_becomes_rare_is_timed_again(project, tiers):
    done = project.record(tiers, "counted", "rarely")
    row = project.functions("--raw")["leaf"]
    assert row["calls"] == leaf_calls(done.stdout)
    assert row["max_ns"] >= SLOW_NS


@pytest.mark.parametrize("mode", ["profile", "flight"])
def test_calls_that_are_open_as_their_function_becomes_counted(project, tiers, mode):
    project.record("--mode", mode, "--memory", "2G", tiers, "recursion")
    rows = project.functions("--raw")
    assert rows["descend"]["tier"] == "counted"
    assert rows["descend"]["unfinished"] == 0
    assert rows["at_bottom"]["calls"] == 1
    assert rows["main"]["max_ns"] >= rows["at_bottom"]["max_ns"] >= SLOW_NS
    nodes = {node["id"]: node for node in project.json("tree")["nodes"]}
    callers = [nodes[node["parent"]] for node in nodes.values() if node["name"] == "afterwards"]
    assert [caller["name"] for caller in callers] == ["main"]


def test_a_count_that_cannot_be_exact_is_null(project, tiers):
    project.record("--mode", "flight", "--memory", "128K", tiers, "counted", "requests")
    assert project.json("report")["overwritten_events"] > 0
    assert tier_and_calls(project.functions()["helper"]) == ("counted", None)


@pytest.mark.parametrize("mode", ["profile", "flight"])
def test_the_runtime_changes_tiers_where_ptrace_is_forbidden(project, tiers, mode):
    work = ["private", "counted", "timed", "counted", "fork"]
    record = [FLUORO, "record", "--mode", mode, "--memory", "2G"]
    done = project.run(*WITHOUT_PTRACE, *record, tiers, *work)
    assert tier_and_calls(project.functions()["leaf"]) == ("counted", leaf_calls(done.stdout))
    assert "not kept" not in done.stderr


def test_the_recorder_changes_tiers_where_writable_code_is_forbidden(project, tiers):
    done = project.record(tiers, "sandbox", "counted", "threads")
    assert tier_and_calls(project.functions()["leaf"]) == ("counted", leaf_calls(done.stdout))


def test_a_budget_that_nobody_can_keep_is_said_not_to_be(project, tiers):
    done = project.run(*WITHOUT_PTRACE, FLUORO, "record", tiers, "private", "sandbox", "busy")
    assert "--budget was not kept" in done.stderr
    assert "seccomp" in done.stderr
    assert tier_and_calls(project.functions()["leaf"]) == ("timed", leaf_calls(done.stdout))


def test_counting_that_costs_more_than_a_given_budget_is_told_of(project, tiers):
    assert "--skip" in project.record("-q", "--budget", "1%", tiers, "counted", "busy").stderr


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_a_program_that_forbids_writable_code_outlives_its_recorder(project, tiers, mode):
    with recording(project, "--mode", mode, tiers, "sandbox", "read", "churn", "fork") as recorder:
        expect_line(recorder.stdout, "reading")
        assert child_of(recorder)
        recorder.kill()
        recorder.wait()
        go_on(recorder)
        assert leaf_calls(recorder.stdout.readline()) > 4_000_000


def test_the_patching_lock_of_a_dead_recorder_holds_nobody_up(project, tiers):
    assert project.run(tiers, "orphan-lock", "short", timeout=15).stdout == "50000 0\n"


def test_each_recorder_that_attaches_starts_from_timed(project, tiers):
    with running(project, tiers, "read", "counted", "read", "timed", "counted", "read") as program:
        expect_line(program.stdout, "reading")
        for _ in range(2):
            with recording(project, "-p", program.pid) as recorder:
                expect_line(recorder.stderr, "attached")
                go_on(program)
                expect_line(program.stdout, "reading")
                recorder.send_signal(signal.SIGINT)
                assert recorder.wait() == 0
            row = project.functions()["leaf"]
            assert row["tier"] == "counted"
            assert row["median_ns"] is not None
        go_on(program)
        assert program.wait() == 0


def test_longjmp_out_of_counted_functions_is_not_taken_for_coroutines(project):
    source = project.write(
        "jumps.c",
        """
        #include <pthread.h>
        #include <setjmp.h>
        #include <time.h>
        static jmp_buf out;
        static volatile long sink;
        __attribute__((noipa)) void rare(void) { longjmp(out, 1); }
        __attribute__((noipa)) void hot(int turn) {
            if (turn == 1) longjmp(out, 1);
            if (turn > 1) rare();
            sink++;
        }
        static void *heat(void *unused) {
            for (long i = 0; i % 65536 || clock() < CLOCKS_PER_SEC / 2; i++) hot(0);
            return unused;
        }
        __attribute__((noipa)) void until_counted(void) {
            pthread_t thread;
            pthread_create(&thread, 0, heat, 0);
            pthread_join(thread, 0);
        }
        int main(void) {
            for (volatile int turn = 1; turn < 5; turn++)
                if (!setjmp(out)) hot(turn);
                else if (turn == 1) until_counted();
        }
        """,
    )
    project.record("--mode", "trace", "--budget", "5%", project.build(source, "-pthread"))
    assert project.functions()["hot"]["tier"] == "counted"
    events = project.json("replay", "--function", "rare")["events"]
    assert {event["type"] for event in events if event["name"] == "rare"} == {"enter", "exit"}
