"""`record --patch`, at launch and on a running process."""

import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import FLUORO, PROGRAMS, ROOT, Project, cxx
from live import expect_line, go_on, recording, running, until

RUNTIME = FLUORO.parent / "lib/libfluoro.so"
PRELOADED = {**os.environ, "LD_PRELOAD": str(RUNTIME)}
PLUGIN = "volatile int calls; void plugin(void) { calls++; }\n"
SQL = """
create table t(n integer primary key, word text);
with recursive c(n) as (select 1 union all select n + 1 from c where n < 500)
insert into t select n, printf('%x', n * 7919) from c;
select count(*), max(word), sum(a.n) from t a where word like '%a%' group by length(word);
select * from missing;
"""


def callgrind_counts(path):
    """Calls by function name. Valgrind marks a recursive one as `f'2`."""
    names, counts, callee = {}, Counter(), None
    for line in path.read_text().splitlines():
        if match := re.fullmatch(r"(c?)fn=\((\d+)\)(?: (.*))?", line):
            name = names.setdefault(match[2], re.sub(r"'\d+$|(?<=>) (?=>)", "", match[3] or ""))
            callee = name if match[1] else callee
        elif line.startswith("calls="):
            counts[callee] += int(line[6:].split()[0])
    return counts


def compare_with_callgrind(project, command, wanted, least, status=0, **options):
    """The output is as it is untraced, and so are the calls of the functions that match."""
    plain = project.run(*command, status=status, **options)
    everything = ["-q", "--mode", "count", "--patch", "*", "--"]
    assert project.record(*everything, *command, status=status, **options).stdout == plain.stdout
    ours = {n: row["calls"] for n, row in project.functions().items() if re.match(wanted, n)}
    tool = ["valgrind", "-q", "--tool=callgrind", "--callgrind-out-file=calls"]
    project.run(*tool, *command, status=status, **options)
    theirs = callgrind_counts(project.folder / "calls")
    assert len(ours) >= least
    assert ours == {name: theirs[name] for name in ours}


def test_sqlite(project):
    compare_with_callgrind(
        project, ["sqlite3"], r"sqlite3(Vdbe|Expr|Where|Btree)", 150, status=1, input=SQL
    )


def test_exceptions_across_libraries(project, compiler):
    build = [cxx(compiler), "-std=c++17", "-O2", PROGRAMS / "patch/across.cc"]
    project.run(*build, "-DLIBRARY", "-shared", "-fPIC", "-o", "libacross.so")
    project.run(*build, "-L.", "-lacross", "-Wl,-rpath,$ORIGIN", "-o", "program")
    wanted = r"parse\(|each\(|__cxa_throw|__cxa_begin_catch|__gxx_personality_v0"
    compare_with_callgrind(project, ["./program"], wanted, 5)


def test_git(project):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    project.run(*git, "init", "-q")
    for source in sorted((ROOT / "src/patch").glob("*.h")):
        project.write("file", source.read_text())
        project.run(*git, "add", "file")
        project.run(*git, "commit", "-m", source.name)
    compare_with_callgrind(project, ["git", "log", "-p"], r"inflate(End|Init_)?$", 3)
    assert sum(name.startswith("git+0x") for name in project.functions()) > 300


def test_python(project):
    tests = ["/usr/bin/python3", "-m", "unittest", "test.test_generators", "test.test_bisect"]
    # One of them raises SIGINT, which a shell's background job would ignore.
    tests = ["env", "--default-signal=INT", *tests]
    done = project.record("-q", "--patch", "*", *tests)
    assert re.findall(r"Ran \d+|OK.*", done.stderr) == re.findall(
        r"Ran \d+|OK.*", project.run(*tests).stderr
    )
    script = ["/usr/bin/python3", "-ISc", "import _json; print(sorted(map(str, range(999)))[7])"]
    compare_with_callgrind(project, script, r"PyObject_Str$|PyImport_|PyInit__json|Py_Run", 8)


def test_redis(project):
    server = ["redis-server", "--port", 0, "--unixsocket", "socket", "--save", ""]
    commands = "set a 1\nincr a\nincr a\nlpush l x y\nlrange l 0 -1\neval 'error(1)' 0\nget a\n"
    tool = ["valgrind", "-q", "--tool=callgrind", "--callgrind-out-file=calls"]
    answers = []
    for prefix in (tool, [FLUORO, "record", "--mode", "count", "--patch", "*"]):
        with running(project, *prefix, *server) as child:
            until((project.folder / "socket").exists)
            answers.append(project.run("redis-cli", "-s", "socket", input=commands).stdout)
            project.run("redis-cli", "-s", "socket", "shutdown")
            assert child.wait(60) == 0
    assert answers[0] == answers[1]
    ours = {n: row["calls"] for n, row in project.functions().items() if n.endswith("Command")}
    theirs = callgrind_counts(project.folder / "calls")
    assert ours["incrCommand"] == 2
    assert ours == {name: theirs[name] for name in ours}


def test_the_c_library_under_the_names_that_people_type(project):
    project.write(
        "app.c",
        "#include <pthread.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
        "int main(int c, char **v) { pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;\n"
        "for (int i = 0; i < 7; i++) { read(-1, 0, 0); write(-1, 0, 0); fsync(-1);\n"
        "c += strlen(*v);\n"
        "free(malloc(9)); pthread_mutex_lock(&m); pthread_mutex_unlock(&m); } }\n",
    )
    project.run("gcc", "-w", "-fno-builtin", "app.c", "-o", "app")
    names = ["read", "write", "fsync", "strlen", "malloc", "pthread_mutex_lock"]
    project.record(*(f"--patch={name}" for name in ["main", *names]), "./app")
    paths = project.paths()
    assert {name: paths[f"main;{name}"] for name in names} == dict.fromkeys(names, 7)
    project.record("--trigger", "fsync>0ns", "--arg", "fsync", "./app")
    assert set(project.functions()) == {"fsync"}


def test_a_refusal_and_a_wrong_name_are_explained(project):
    message = project.record("--patch", "vfork", "--patch", "fsynk", "true").stderr
    assert "returns twice" in message
    assert "did you mean fsync" in message


def test_sleds_and_patches_share_a_tree(project):
    project.write("b.c", "int c(void); int b(void) { return c() + c(); }\n")
    project.write("a.c", "int b(void); int c(void) { return 0; } int main(void) { return b(); }\n")
    project.run("gcc", "-O2", "-c", "b.c")
    project.build(project.folder / "a.c", "b.o")
    for mode in ("profile", "count", "trace", "flight"):
        project.record("--mode", mode, "--patch", "b", "./program")
        assert project.paths() == {"main": 1, "main;b": 1, "main;b;c": 2}


def test_a_signal_anywhere_in_a_stub_can_unwind(project, compiler):
    project.run(compiler, "-O2", PROGRAMS / "patch/single_step.c", "-o", "program")
    assert (
        project.record(
            "-q", *(f"--patch={f}" for f in ("main", "outer", "inner", "tail")), "./program"
        ).stdout
        == "all unwound\n"
    )
    assert project.paths()["main;outer;inner"] == 2


def test_a_debugger_in_a_stub_sees_the_callers(project):
    project.write(
        "app.c", "int *p; int f(void) { return *p; }\nint main(void) { return f() + 1; }\n"
    )
    project.run("gcc", "-O2", "-g", "-fno-inline", "app.c", "-o", "app")
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "./app"]
    output = project.record("--patch", "lib:app", *gdb).stdout
    assert re.search(r"fluoro_stub.*\n.* f \(.*\n.* main \(", output), output


@pytest.fixture(scope="module")
def restless(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("restless"))
    project.run("gcc", "-O2", "-g", "-pthread", PROGRAMS / "patch/restless.c", "-o", "restless")
    return project.folder / "restless"


def code_of(pid):
    """The bytes of each file's code, as they are in the process."""
    rows = [row.split() for row in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    spans = [row[0].split("-") for row in rows if "x" in row[1] and row[4] != "0"]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return b"".join(
            os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
            for start, end in spans
        )


def attached(project, program, *options, end=signal.SIGINT):
    with recording(project, "-p", program.pid, *options) as recorder:
        expect_line(recorder.stderr, "attached")
        go_on(program)
        expect_line(program.stdout, "ready")
        recorder.send_signal(end)
        assert recorder.wait(60) == (0 if end == signal.SIGINT else -end)


@pytest.mark.parametrize("threads", [0, 5])
def test_a_running_process_is_patched_and_restored(project, restless, threads):
    with running(project, restless, threads, env=PRELOADED) as program:
        expect_line(program.stdout, "ready")
        before = code_of(program.pid)
        attached(project, program, "--patch", "spin", end=signal.SIGKILL)
        for patterns in (["lib:restless"], ["step", "write", "epoll_wait"]):
            attached(project, program, *(f"--patch={pattern}" for pattern in patterns))
            assert project.functions()["step"]["calls"] == 1000
            assert code_of(program.pid) == before
        attached(project, program, "--waits", "--patch", "contends")
        (wait,) = project.json("slowest", "contends")["calls"][0]["waits"]
        assert (wait["in"], wait["waker_tid"]) == ("pthread_mutex_lock", program.pid)
        assert program.communicate("", timeout=60) == ("", "")
        assert program.returncode == 0


def test_a_library_that_a_running_process_loads_is_patched(project, restless):
    project.run("gcc", "-O2", "-shared", "-fPIC", project.write("p.c", PLUGIN), "-o", "p.so")

    def seen():
        go_on(program)
        expect_line(program.stdout, "ready")
        project.fluoro("snapshot", program.pid)
        return "plugin" in project.functions("fluoro-snapshot.data")

    with running(project, restless, 0, env=PRELOADED) as program:
        expect_line(program.stdout, "ready")
        with recording(project, "-p", program.pid, "--patch=plugin", "--patch=step") as recorder:
            expect_line(recorder.stderr, "attached")
            program.stdin.write("./p.so")
            until(seen)
    assert "p.so" in str(project.json("report", "fluoro-snapshot.data")["incomplete"])


def test_a_process_without_the_runtime_is_sampled(project, restless):
    with running(project, restless, 3) as program:
        expect_line(program.stdout, "ready")
        done = project.record("-p", program.pid, "--for", "200ms", "--patch", "spin")
    assert "only sampled" in done.stderr
