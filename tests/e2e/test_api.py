"""fluoro.h and FLUORO_OPTIONS: programs that record themselves, marks and spans."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import FLUORO, PROGRAMS, ROOT, Project

MODES = ["profile", "count", "trace", "flight"]
INCLUDE = f"-I{ROOT / 'include'}"
ARCHIVE = FLUORO.parent / "lib" / "libfluoro.a"
REQUEST = {
    "request": 1,
    "request;request span": 1,
    "request;request span;leaf": 2,
    "request;request span;inner": 1,
    "request;request span;inner;work": 1,
    "request;request span;inner;work;leaf": 2,
}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    flags = ["-pthread", "-fno-ipa-sra", "-fno-ipa-cp", "-Wl,--build-id"]
    return Project(tmp_path_factory.mktemp("script")).build("api/script.c", *flags)


def alone(project, program, options, *words, **settings):
    return project.run(program, *words, env={"FLUORO_OPTIONS": options}, **settings)


def arenas(pid):
    return list(Path("/dev/shm").glob(f"fluoro-self-*-{pid}-*"))


def below_main(paths):
    return {path.removeprefix("main;"): calls for path, calls in paths.items() if path != "main"}


def request_paths(mode):
    in_tree = mode in ("profile", "count")
    return REQUEST | ({"request;request span;inner;halfway": 1} if in_tree else {})


@contextlib.contextmanager
def waiting(project, command, options=""):
    """Runs a script up to its `wait`."""
    with subprocess.Popen(
        command,
        cwd=project.folder,
        env={**os.environ, "FLUORO_OPTIONS": options},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        assert "waiting\n" in iter(child.stdout.readline, "")
        yield child
        child.communicate(timeout=60)


@pytest.mark.parametrize("mode", MODES)
def test_the_environment_starts_a_recording(project, script, mode):
    options = f"mode={mode},output=fluoro.data"
    assert not alone(project, script, options, "request:5", "chdir").stderr
    assert below_main(project.paths()) == request_paths(mode)
    assert (project.folder / "fluoro.data").stat().st_mode & 0o777 == 0o600
    row = project.functions()["leaf"]
    assert row["file"].endswith("script.c")
    assert ("Times are raw" in project.fluoro("report").stdout) == (mode != "count")


@pytest.mark.parametrize("mode", MODES)
def test_spans_and_marks_under_the_recorder(project, script, mode):
    words = ["start", "request:5", "snapshot:x", "stop"]
    done = project.record("-m", mode, script, *words, env={"FLUORO_OPTIONS": "mode=trace"})
    assert done.stdout == "start 2\nsnapshot 2\nstop 2\n"
    assert below_main(project.paths()) == request_paths(mode)
    assert [path.name for path in project.folder.iterdir()] == ["fluoro.data"]


def test_values_reach_the_timeline(project, script):
    alone(project, script, "mode=trace output=fluoro.data", "request:41")
    lines = project.fluoro("replay").stdout.splitlines()
    for name, value in [("request span", "41"), ("inner", "7"), ("halfway", "141")]:
        assert any(value in line.partition(name)[2] for line in lines), lines


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_spans_never_upset_the_stack(project, compiler, mode):
    program = project.build("api/script.c", "-O1", "-pthread", compiler=compiler)
    project.record("-m", mode, program, "misuse", "fiber")
    assert below_main(project.paths()) == dict.fromkeys(
        [
            "misuse",
            "misuse;leave_open",
            "misuse;leave_open;left open",
            "misuse;leave_open;left open;leaf",
            "misuse;survivor",
            "misuse;survivor;jump_out",
            "misuse;survivor;jump_out;jumped over",
            "misuse;survivor;leaf",
            "misuse;survivor;forgotten",
            "misuse;delegated",
            "misuse;delegated;end_for_caller",
            "misuse;delegated;end_for_caller;leaf",
            "misuse;work",
            "misuse;work;leaf",
            "switch_stacks",
            "switch_stacks;at home",
            "fiber",
            "fiber;in fiber",
            "fiber;in fiber;leaf",
        ],
        1,
    ) | {"switch_stacks;at home;work": 2, "switch_stacks;at home;work;leaf": 2}


@pytest.mark.parametrize("link", [[ARCHIVE], [ARCHIVE, "-static"]])
def test_spans_need_no_sleds(project, link):
    project.run("gcc", "-O2", INCLUDE, PROGRAMS / "api/script.c", *link, "-pthread", "-o", "plain")
    wanted = {"all": 1, "all;request span": 2, "all;request span;inner": 2}
    words = ["begin:all", "request", "request"]
    alone(project, "./plain", "mode=trace output=fluoro.data", *words)
    assert project.paths() == wanted
    project.record("-m", "flight", "./plain", *words)
    assert project.paths() == wanted


def test_names_beyond_the_limit_share_a_row(project, script):
    project.record(script, "names:4200")
    rows = project.functions()
    assert sum(name.startswith("name ") for name in rows) == 4095
    assert rows["(other spans)"]["calls"] == 105


def test_start_stop_and_snapshot(project, script):
    words = "stop snapshot:none work:1 start:output=a start work:2 snapshot:b work:3 stop work:4"
    words += " start:output=a,mode=trace work:9 stop stop"
    said = project.run(script, *words.split()).stdout.split()[1::2]
    assert said == ["4", "4", "0", "3", "0", "0", "0", "0", "4"]
    calls = {name: project.functions(name)["leaf"]["calls"] for name in ["a.old", "b", "a"]}
    assert calls == {"a.old": 5, "b": 2, "a": 9}


def test_times_are_true(project, script):
    alone(project, script, "output=fluoro.data min-time=1.5ms depth=2", "nap:30", "work:5")
    report = project.json("report")
    rows = {row["name"]: row for row in report["functions"]}
    assert rows["nap"]["total_ns"] >= 30e6
    assert "leaf" not in rows
    assert report["filtered_calls"] >= 5


@pytest.mark.parametrize(
    "bad",
    ["mode=fast", "memory=1", "memory=99999999999999999999G", "depth=0", "min-time=5", "x", "'a"],
)
def test_bad_options_warn(project, script, bad):
    done = alone(project, script, f"output=fluoro.data {bad}", "work:3")
    assert done.stderr.startswith("fluoro: FLUORO_OPTIONS: ")
    assert project.functions()["leaf"]["calls"] == 3
    assert project.run(script, f"start:{bad}", "stop").stdout == "start 5\nstop 4\n"


def test_a_bad_output_never_stops_the_program(project, script):
    done = alone(project, script, "mode=trace output=no/such", "work:3", "snapshot:kept")
    assert done.stderr.count("cannot write") == 1
    assert project.functions("kept")["leaf"]["calls"] == 3
    words = ["start:output=/dev/full", "start:output=", "snapshot:no/such", "stop"]
    assert project.run(script, *words).stdout == "start 7\nstart 0\nsnapshot 7\nstop 0\n"


def test_a_file_size_limit_costs_only_the_end(project, script):
    command = ["prlimit", "--fsize=200000", script, "work:100000"]
    done = alone(project, command[0], "mode=trace memory=64K output=fluoro.data", *command[1:])
    assert "file too large" in done.stderr
    report = project.json("report")
    calls = sum(row["calls"] for row in report["functions"])
    assert abs(2 * calls + report["lost_events"] - 200004) <= 3


@pytest.mark.parametrize("mode", ["trace", "profile"])
def test_buffers_stream_through_small_memory(project, script, mode):
    words = ["work:50000", "descriptors", "threads:200", "snapshot:part", "work:50000"]
    alone(project, script, f"mode={mode} memory=64K output='a b'", *words)
    assert project.json("report", "a b")["lost_events"] == 0
    assert project.functions("a b")["leaf"]["calls"] == 102000
    assert project.functions("part")["leaf"]["calls"] == 52000
    assert (project.folder / "other").read_bytes() == b""


@pytest.mark.parametrize("mode", MODES)
def test_children_get_files_of_their_own(project, script, mode):
    words = ["begin:span", "work:1", "fork:2", "work:20", "exit", f"system:{script} work:300"]
    alone(project, script, f"mode={mode} output=out", *words)
    found = {path.name: project.paths(path) for path in project.folder.iterdir()}
    assert found.pop("out")["main;span;work;leaf"] == 1
    assert [name for name in found if arenas(name.removeprefix("out."))] == []
    leaves = {path: n for tree in found.values() for path, n in tree.items() if "leaf" in path}
    assert leaves == {"main;span;work;leaf": 20, "main;work;leaf": 300}


@pytest.mark.parametrize("mode", MODES)
def test_snapshots_from_outside_alive_and_killed(project, script, mode):
    program = shutil.copy(script, project.folder)
    command = [program, "request:1", "work:30000", "wait"]
    with waiting(project, command, f"mode={mode} memory=1M") as child:
        (arena,) = arenas(child.pid)
        assert arena.stat().st_mode & 0o777 == 0o600
        project.fluoro("snapshot", child.pid, "-o", "alive")
        assert "recording itself" in project.record("-p", child.pid, status=125).stderr
        child.kill()
    os.unlink(program)
    assert "recovered" in project.fluoro("snapshot", child.pid, "-o", "dead").stderr
    assert not arena.exists()
    for name in ["alive", "dead"]:
        wanted = request_paths(mode) | {"work": 1, "work;leaf": 30000}
        assert below_main(project.paths(name)) == wanted
    stub = project.fluoro("report", f"fluoro-{child.pid}.data", status=None)
    assert f"fluoro snapshot {child.pid}" in stub.stderr


def test_the_arena_goes_at_stop_and_at_exit(project, script):
    with waiting(project, [script, "start", "work:1", "stop", "wait", "start"]) as child:
        assert not arenas(child.pid)
        assert "fluoro-self" not in Path(f"/proc/{child.pid}/maps").read_text()
    assert not arenas(child.pid)


def test_killed_processes_do_not_pile_up(project, script):
    program = shutil.copy(script, project.folder)
    pids = [
        alone(project, program, "output=", "kill", status=-signal.SIGKILL).stdout.strip()
        for _ in range(8)
    ]
    left = [arena for pid in pids for arena in arenas(pid)]
    newest = arenas(pids[-1])
    for arena in left:
        arena.unlink()
    assert newest
    assert len(left) == 5


def test_snapshots_under_load_are_whole(project, script):
    words = ["spin", "spin", "nap:20", "snapshot:a", "wait"]
    with waiting(project, [script, *words], "mode=flight memory=256K output=c") as child:
        project.fluoro("snapshot", child.pid, "-o", "b")
    for name in "abc":
        assert set(project.paths(name)) <= {
            "main",
            "main;nap",
            "spin",
            "spin;work",
            "spin;work;leaf",
        }
        assert not project.fluoro("report", name).stderr


def test_signal_handlers_may_call_everything(project, script):
    done = alone(project, script, "mode=flight memory=64K output=", "storm:101")
    assert done.stdout == "failures 0\n"
    assert "request span" in project.functions("tick.data")


def test_a_crash_handler_saves_the_last_calls(project, script):
    alone(project, script, "mode=flight output=", "work:3", "crash", status=-signal.SIGSEGV)
    assert project.paths("crash.data")["main;crash;on_crash"] == 1


def test_a_library_loads_in_any_host(project, compiler):
    project.build("api/library.cc", "-shared", "-fPIC", compiler=compiler, output="library.so")
    project.run("gcc", PROGRAMS / "api/host.c", "-o", "bare")
    assert project.run("./bare").stdout == "1\n"
    assert project.record("./bare").stdout == "2\n"
    recorded = project.paths()
    assert recorded["library_work;library span;thrower();throwing"] == 1
    assert recorded["library_work;library span;after()"] == 1

    host = project.build("api/host.c")
    assert alone(project, host, "output=fluoro.data").stdout == "0\n"
    (project.folder / "library.so").unlink()
    assert below_main(project.paths()) == recorded


@pytest.mark.parametrize("language", ["-xc -std=c89", "-xc -std=c17", "-xc++ -std=c++98"])
def test_the_header_is_clean(project, compiler, language):
    source = project.write("a.c", '#include <fluoro.h>\nvoid f(void) { FLUORO_SCOPE("a", 1); }\n')
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wno-c2y-extensions", "-fsyntax-only"]
    assert not project.run(compiler, *language.split(), *flags, INCLUDE, source).stderr


def test_every_reader_opens_an_image(project, script):
    alone(project, script, "mode=trace output=fluoro.data", "request:1")
    readers = ["report", "tree", "replay", "slowest leaf", "list"]
    for reader in [*readers, "export --format folded -o -"]:
        assert "leaf" in project.fluoro(*reader.split()).stdout, reader
    project.fluoro("diff", "--fail-above", "1", "fluoro.data", "fluoro.data")
    project.fluoro("merge", "fluoro.data", "fluoro.data", "-o", "both")
    assert project.functions("both")["leaf"]["calls"] == 8
    assert "leaf" in project.run("sh", "-c", f"cat fluoro.data | {FLUORO} report -").stdout
    assert project.json("info")["size_bytes"] == (project.folder / "fluoro.data").stat().st_size


def test_a_cut_or_damaged_image_gives_what_it_holds(project, script):
    alone(project, script, "mode=trace memory=64K output=whole", "work:5000")
    whole = (project.folder / "whole").read_bytes()
    middle = len(whole) // 2
    variants = {
        "has no end": whole[:middle],
        "is damaged": whole[:middle] + b"\xff" * 64 + whole[middle + 64 :],
    }
    for warning, content in variants.items():
        (project.folder / "fluoro.data").write_bytes(content)
        assert warning in project.fluoro("report").stderr
        assert 2000 < project.functions()["leaf"]["calls"] < 5000
    end = whole.rindex(b"chnk")
    (project.folder / "fluoro.data").write_bytes(whole[: end - 200] + whole[end - 8 :])
    assert "is damaged" in project.json("report")["incomplete"][0]["why"]
    for size, status in [(8, 1), (60, 1), (120, 0)]:
        (project.folder / "fluoro.data").write_bytes(whole[:size])
        project.fluoro("info", status=status)
    (project.folder / "fluoro.data").write_bytes(whole[:8] + b"\2" + whole[9:])
    assert "use a newer one" in project.fluoro("report", status=1).stderr


@pytest.mark.parametrize("mode", ["profile", "trace"])
def test_images_of_the_first_release_open(project, mode):
    paths = project.paths(ROOT / "tests" / "recordings" / f"v1-{mode}.image")
    assert below_main(paths) == request_paths(mode)
