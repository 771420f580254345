"""The built-in modes, where they go beyond XRay's: its faults, their limits, and their options."""

import re
import struct
import time
from itertools import pairwise

import pytest
from harness import FLUORO, ROOT
from xray_driver import (
    CPUS,
    EVERY_CALL,
    MODES,
    drive,
    fdr_buffers,
    from_environment,
    session,
)
from xray_logs import STOCK

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("xray_api")]

PIN = f"cpu={CPUS[0]}"
OUTER = "+outer +leaf -leaf +with_argument(42) -with_argument +jumper >jumper +leaf -leaf -outer"


@pytest.fixture
def run(project, drivers):
    def drive_ours(steps, env=None, before=()):
        done = drive(project, drivers.ours(), steps, env, before)
        for log in done.logs:
            if not log.data.startswith(b"forpyarx") and len(log.data) > 32:
                project.run(STOCK, "convert", log.path, "-o", "/dev/null")
        return done

    return drive_ours


def reported(errors, what):
    return sum(map(int, re.findall(what.replace("N", r"(\d+)"), errors)))


@pytest.mark.parametrize("mode", MODES)
def test_a_mode_starts_from_the_environment_alone(run, mode):
    done = run("current outer=3 idle", from_environment(mode))
    assert done.answers == [f"xray-{mode}"]
    assert done.log.calls()["outer"] == 13
    assert done.errors == ""


@pytest.mark.parametrize("mode", MODES)
def test_with_nothing_patched_there_is_no_file(run, mode):
    assert run("outer=1", {"XRAY_OPTIONS": f"xray_mode=xray-{mode}"}).logs == []


def test_the_programs_own_init_replaces_the_environments(run):
    done = run("leaf=9 init=buffer_size=512 outer=1 finalize flush", from_environment("fdr"))
    assert done.log.story() == OUTER
    assert struct.unpack_from("<Q", done.log.data, 16) == (512,)
    assert run("init= outer=1", from_environment("fdr")).logs == []


@pytest.mark.parametrize("mode", MODES)
def test_flush_includes_idle_and_busy_threads(run, mode):
    done = run(session(mode, "idle idle outer=1 busy", f"{EVERY_CALL}:buffer_max=9999") + " die")
    assert (done.log.calls()["outer"], done.log.calls()["sleeper"]) == (21, 1)


def test_basic_flushes_never_repeat_or_unbalance_a_busy_threads_records(run):
    steps = "busy busy " + "sleep=100 flush " * 100
    done = run(session("basic", steps, "func_duration_threshold_us=1"))
    threads = {}
    for event in done.log.events:
        threads.setdefault(event.tid, []).append(event)
    for events in threads.values():
        assert all(a.time <= b.time for a, b in pairwise(events))
        stack = []
        for event in events:
            if event.kind == 0:
                stack.append(event.id)
            else:
                assert stack.pop() == event.id
        assert len(stack) <= 1
    assert done.log.calls()["sleeper"] == 102


def test_basic_writes_as_a_thread_ends_and_as_a_buffer_fills(run):
    assert run("one_by_one=2 die", from_environment("basic")).log.story() == f"{OUTER} {OUTER}"
    env = from_environment("basic", f"{EVERY_CALL} thread_buffer_size=100")
    assert len(run(f"{PIN} leaf=125 die", env).log.events) in range(196, 201)


def test_basic_started_through_the_api_is_written_at_exit(run):
    assert run(f"select=xray-basic init={EVERY_CALL} patch outer=1").log.story() == OUTER


@pytest.mark.parametrize("mode", MODES)
def test_a_forked_child_logs_its_own_calls_alone(run, mode):
    done = run("one_by_one=2 outer=1 fork=5 argument=1", from_environment(mode))
    assert len(done.logs) == (1 if mode == "basic" else 2)
    calls = sum((log.calls() for log in done.logs[1:]), done.logs[0].calls())
    assert calls == {"outer": 3, "jumper": 3, "with_argument": 4, "leaf": 11}


@pytest.mark.parametrize("records", [1, 2, 1024])
def test_the_depth_limit_holds_across_buffers_and_for_arguments(run, records):
    env = from_environment("basic", f"{EVERY_CALL} max_stack_depth=3 thread_buffer_size={records}")
    deep = "+nest +nest +nest -nest -nest -nest"
    assert run("nest=3 nest=50 outer=1", env).log.story() == f"{deep} {deep} {OUTER}"


@pytest.mark.parametrize("mode", ["basic", "fdr"])
@pytest.mark.parametrize("clock", ["counter", "monotonic"])
def test_short_calls_vanish_around_those_that_stay(run, mode, clock):
    env = {**from_environment(mode, "func_duration_threshold_us=200000"), "FLUORO_CLOCK": clock}
    story = run(f"{PIN} leaf=9999 sleep=250000 leaf=9 outer=1 leaf=9", env).log.story()
    kept = " +outer +with_argument(42) -with_argument -outer" * (mode == "fdr")
    assert story == "+sleeper -sleeper" + kept


def test_a_depth_of_zero_logs_nothing(run):
    env = from_environment("basic", f"{EVERY_CALL} max_stack_depth=0")
    assert run("outer=1", env).log.events == []


@pytest.mark.parametrize("mode", ["basic", "fdr"])
def test_an_exception_adds_no_exits_and_erases_nothing(run, mode):
    env = from_environment(mode, "func_duration_threshold_us=10000000")
    assert run("throw", env).log.story() == "+catcher +thrower +thrower +thrower -catcher"


def test_basic_survives_its_descriptor_being_reused(project, run):
    done = run("leaf=2000 reuse_descriptors chdir leaf=2000", from_environment("basic"))
    assert done.log.calls() == {"leaf": 4000}
    assert (project.folder / "own").read_bytes() == b""


@pytest.mark.parametrize("mode", MODES)
def test_a_full_disk_leaves_a_valid_file(run, mode):
    done = run("file_limit=50001 one_by_one=500 leaf=9000", from_environment(mode, EVERY_CALL))
    assert done.errors.count("file too large") == 1
    assert done.log.calls()["leaf"] > 0
    if mode == "basic":
        written = len(done.log.data) // 32 - 1
        assert written + reported(done.errors, "lost N events") == 500 * 11 + 18000


@pytest.mark.parametrize("mode", MODES)
def test_a_log_that_cannot_be_created_is_one_message(run, mode):
    env = from_environment(mode)
    env["XRAY_OPTIONS"] += " xray_logfile_base=missing/"
    assert re.fullmatch(r".* missing/ours.*no such file.*\n", run("leaf=5000", env).errors)


@pytest.mark.parametrize("mode", ["basic", "fdr"])
def test_times_are_true_over_a_counter_wrap(run, mode):
    began = time.monotonic()
    log = run("sleep=2200000", from_environment(mode)).log
    seconds = (log.events[-1].time - log.events[0].time) / struct.unpack_from("<Q", log.data, 8)[0]
    assert 2.19 < seconds < time.monotonic() - began
    if mode == "fdr":
        whole, micro = struct.unpack_from("<qi", fdr_buffers(log.data)[0], 17)
        assert began - 0.01 < whole + micro / 1e6 < time.monotonic() - 2.19


@pytest.mark.parametrize("mode", ["basic", "fdr"])
@pytest.mark.parametrize("threshold", [0, 10000000])
def test_a_change_of_cpu_is_logged_and_keeps_its_call(run, mode, threshold):
    first, last = CPUS[0], CPUS[-1]
    env = from_environment(mode, f"func_duration_threshold_us={threshold}")
    log = run(f"cpu={first} leaf=9 move={last} move={first}", env).log
    moves = [event.cpu for event in log.events if log.name(event.id) == "mover"]
    assert moves == ([] if threshold and first == last else [first, last, last, first])


def test_fdr_keeps_events_whole_and_reports_those_it_cannot(run):
    steps = f"typed=abc custom= typed= custom={'x' * 300} typed={'y' * 101} custom=z"
    done = run(session("fdr", steps, f"{EVERY_CALL}:buffer_size=256"))
    events = [word for word in done.log.story().split() if ":" in word]
    assert events == ["9:abc", "9:" + "y" * 101, "0:z"]
    assert done.log.calls() == {"custom": 3, "typed": 3}
    assert "lost 2 events of size 0" in done.errors
    assert "lost 1 events: " in done.errors


@pytest.mark.parametrize(("size", "count"), [(1, 1), (96, 2), (131, 3), (4096, 2), (16384, 5)])
def test_the_ring_keeps_the_newest_and_counts_the_rest(run, size, count):
    options = f"{EVERY_CALL}:buffer_size={size}:buffer_max={count}"
    done = run(session("fdr", f"{PIN} outer=3000 argument=5", options))
    buffers = fdr_buffers(done.log.data)
    assert len(buffers) == count
    assert max(map(len, buffers)) <= max(size, 96)
    assert ((OUTER + " ") * 3000 + "+with_argument(5) -with_argument").endswith(done.log.story())
    assert len(done.log.events) + reported(done.errors, "oldest N events") == 30002


def test_threads_beyond_the_pool_lose_their_events_and_nobody_elses(run):
    done = run(session("fdr", "idle idle threads=2", f"{EVERY_CALL}:buffer_max=2"))
    assert done.log.story() == " ".join([OUTER] * 20)
    assert reported(done.errors, "lost N events") == 10000


def test_an_idle_threads_buffer_outlasts_the_ring(run):
    done = run(session("fdr", "idle one_by_one=50", f"{EVERY_CALL}:buffer_max=4"))
    assert done.log.story() == " ".join([OUTER] * 13)


@pytest.mark.parametrize("mode", ["fdr", "profiling"])
def test_the_buffers_joined_are_the_file(project, run, mode):
    steps = f"select=xray-{mode} init={EVERY_CALL} patch threads=3 idle finalize buffers flush"
    assert run(steps).log.data == (project.folder / "joined").read_bytes()


def test_an_empty_fdr_log_is_readable(run):
    assert run(session("fdr", "")).log.events == []


@pytest.mark.parametrize("options", ["buffer_max=0", "buffer_size=999999999:buffer_max=999999999"])
def test_a_failed_init_can_be_tried_again(run, options):
    done = run(f"select=xray-fdr init={options} finalize " + session("fdr", "outer=1"))
    assert done.answers[1:3] == ["init 0", "finalize 0"]
    assert "buffer_max=" in done.errors
    assert done.log.story() == OUTER


def test_modes_take_turns(run):
    steps = f"patch select=xray-basic init={EVERY_CALL} leaf=1 select=xray-fdr init={EVERY_CALL}"
    steps += " leaf=2 select=xray-profiling init= leaf=4 select=xray-fdr leaf=8 finalize flush"
    done = run(steps + " select=xray-basic init= leaf=16")
    assert sorted(log.calls()["leaf"] for log in done.logs) == [4, 10, 17]


def test_the_default_profile_holds_many_calls_paths_and_threads(run):
    done = run(session("profiling", "outer=1000 nest=500 one_by_one=300", ""))
    assert len(done.log.blocks) == 301
    assert (done.log.calls()["outer"], done.log.calls()["nest"], done.errors) == (1300, 500, "")


def test_unwound_frames_keep_their_inclusive_times(run):
    rows = run(session("profiling", "throw", "")).log.blocks[0]
    assert [(len(path), calls) for path, calls, _ in rows] == [(1, 1), (2, 1), (3, 1), (4, 1)]
    ticks = [ticks for _, _, ticks in rows]
    assert 2**40 > ticks[0] >= ticks[1] >= ticks[2] >= ticks[3] > 0


@pytest.mark.parametrize(
    ("options", "steps", "calls"),
    [
        ("per_thread_allocator_max=1", "nest=99", 100),
        ("per_thread_allocator_max=480", "nest=99 one_by_one=9", 145),
        ("buffers_max=2", "idle idle idle threads=1", 2650),
        ("global_allocator_max=1", "outer=1", 5),
        ("global_allocator_max=1000:buffers_max=4", "one_by_one=99", 495),
        ("stack_allocator_max=40", "nest=99", 100),
    ],
)
def test_each_of_the_profilers_limits_is_honoured_and_reported(run, options, steps, calls):
    done = run(session("profiling", steps, options))
    kept = sum(log.calls().total() for log in done.logs)
    lost = reported(done.errors, "lost N events") // 2 + reported(done.errors, "with N calls")
    assert 0 < lost == calls - kept
    assert options.split("=")[0] in done.errors
    if "global" in options:
        assert all(len(log.data) <= 1000 for log in done.logs)
        assert "events" not in done.errors  # the buffers went back to the pool


@pytest.mark.parametrize("mode", MODES)
def test_the_system_running_out_of_memory_is_survived(run, mode):
    options = f"{EVERY_CALL}:max_stack_depth=99999"
    done = run(session(mode, "outer=1 memory_left=0 nest=3000 leaf=99999", options))
    assert done.answers[-2:] == ["finalize 4", "flush 2"]
    assert " lost " in done.errors
    assert done.log.calls()["outer"] == 1 or mode == "fdr"


@pytest.mark.parametrize("mode", MODES)
def test_a_library_loaded_after_patching_is_logged_to_its_last_destructor(run, drivers, mode):
    plugin = drivers.plugin()
    env = {**from_environment(mode), "XRAY_OPTIONS": f"xray_mode=xray-{mode}"}
    calls = run(f"patch load={plugin} plug unload load={plugin} plug plug", env).log.calls()
    by_load = {"1.1": 1, "1.2": 1, "2.1": 2, "2.2": 1}
    assert calls == ({"2.1": 3, "2.2": 2} if mode == "profiling" else by_load)


@pytest.mark.parametrize(
    ("variable", "item"),
    [
        ("XRAY_OPTIONS", "xray_fdr_log=maybe"),
        ("XRAY_OPTIONS", "xray_page_size_override=3"),
        ("XRAY_OPTIONS", "verbosity"),
        ("XRAY_OPTIONS", "xray_logfile_base='open"),
        ("XRAY_OPTIONS", "include=missing"),
        ("XRAY_BASIC_OPTIONS", "thread_buffer_size=0"),
        ("XRAY_BASIC_OPTIONS", "max_stack_depth=-1"),
        ("XRAY_FDR_OPTIONS", "buffer_size=16K"),
        ("XRAY_FDR_OPTIONS", "buffer_max=99999999999999999999"),
        ("XRAY_PROFILING_OPTIONS", "buffers_max=0x10"),
    ],
)
def test_a_bad_value_is_one_warning(run, variable, item):
    mode = variable[5:-8].lower() or "basic"
    env = from_environment(mode)
    env[variable] = f"{item} {env[variable]}"
    done = run("init= finalize flush init= outer=1 finalize flush", env)
    assert done.errors.count("\n") == 1
    assert variable in done.errors
    assert item in done.errors
    assert sum(log.calls()["outer"] for log in done.logs) == 1


def test_options_come_in_layers_and_from_files(project, run):
    project.write("ours-clang-22.options", "xray_logfile_base='xray-log.a b:'\nunheard=1")
    env = {"XRAY_OPTIONS": "include=%b.options include_if_exists=missing verbosity=1"}
    env["XRAY_FDR_OPTIONS"] = f"buffer_size=500 buffer_max=1 {EVERY_CALL}"
    done = run(session("fdr", f"{PIN} leaf=99", "buffer_size=400"), env)
    assert [len(buffer) <= 400 for buffer in fdr_buffers(done.log.data)] == [True]
    assert re.search(r"^==\d+==XRay: Log file in 'xray-log.a b:ours", done.errors, re.MULTILINE)
    assert "unknown keys: unheard" in done.errors
    project.write("loop", "include=loop include=loop")
    assert run("", {"XRAY_OPTIONS": "include=loop"}).errors.count("\n") == 1


def test_help_and_the_manual_list_the_same_options(run):
    keys = re.findall(r"XRay:   (\w+)=", run("", {"XRAY_OPTIONS": "help=1"}).errors)
    manual = (ROOT / "docs" / "xray.md").read_text()
    assert len(keys) == 28
    assert [key for key in keys if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("mode", MODES)
def test_a_recording_and_a_log_run_side_by_side(project, run, mode):
    steps = f"outer=1 custom=a select=xray-{mode} init={EVERY_CALL} patch=leaf outer=2 custom=b"
    steps += " patch custom=c unpatch outer=4 finalize flush outer=8"
    done = run(steps, before=[FLUORO, "record", "--quiet", "--mode", "trace"])
    assert done.log.calls() == {"leaf": 4, "custom": 1}
    assert len(done.log.events) == {"basic": 10, "fdr": 11, "profiling": 0}[mode]
    calls = {name: row["calls"] for name, row in project.functions().items()}
    assert calls == {"outer": 15, "jumper": 15, "with_argument": 15, "leaf": 30, "custom": 3}


def test_handlers_and_a_selective_recording_keep_apart(project, run):
    record = [FLUORO, "record", "--quiet", "--only", "outer"]
    done = run("outer=99 handler=1 argument=1", {"XRAY_OPTIONS": "patch_premain=1"}, record)
    assert [answer.split()[-1] for answer in done.answers] == ["1", "3", "1"]
    assert project.paths() == {"outer": 99}


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_a_recording_keeps_arguments_and_events(project, drivers, compiler):
    record = [FLUORO, "record", "--quiet", "--mode", "trace"]
    drive(project, drivers.ours(compiler), "argument=4711 custom=hello typed=world", before=record)
    text = project.fluoro("replay").stdout
    assert [word for word in ("4711", "hello", "world") if word not in text] == []
