"""The XRay API against clang 22's runtime: the same object file gives the same answers and logs."""

import re
import shutil
from collections import Counter

import pytest
from xray_driver import CPUS, EVERY_CALL, MODES, drive, from_environment, session

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("xray_api")]

PIN = f"cpu={CPUS[0]}"  # a move would add a record, and keep a short call
QUICK = "grace_period_ms=0"
OUTER = ["outer", "with_argument", "jumper"]  # each once in a call of outer; leaf twice
STEPS = "finalize flush buffers init={0} init={0} flush buffers outer=1 finalize finalize init={0}"
HANDLERS = "handler=1 arg1=1 on_custom=1 on_typed=1"
SCENES = {
    "patching": "xray_init max handler=1 outer=1 patch patch outer=1 unpatch unpatch outer=1",
    "one function": "handler=1 patch=leaf outer=1 patch=outer unpatch=leaf outer=1 unpatch outer=1",
    "bad ids": "patch=0 patch=99 unpatch=99 patch=-1 patch=16777217 name=0 name=99 name=-1",
    "handlers": f"patch {HANDLERS} outer=1 custom=a typed=bc handler=0 outer=1 arg1=0 outer=1"
    " on_custom=0 custom=a typed=b on_typed=0 typed=b",
    "events of one function": f"{HANDLERS} patch=custom custom=a typed=b",
    "exceptions": "patch handler=1 throw outer=1",
    "event types": "event_type=0 event_type=1 event_type=0 event_type=2",
    "packing": "pack=1 pack=255 pack=256 pack=16777217 pack=-1",
    "no mode": "current init_as=xray-fdr init_raw=a finalize flush buffers select=none current",
    "own mode": "register=own register=own register=xray-fdr register_incomplete select=own current"
    " patch outer=1 init=a init_bin=abc init_raw=ab init_as=other init_null finalize flush",
    "own implementation": f"select=xray-fdr {HANDLERS} set_impl=1 current patch outer=1 finalize"
    " remove_impl current outer=1 custom=a finalize set_impl=1 leaf=1 set_impl=0 leaf=1 flush",
    "own iterator": "register=own iterator=1 buffers select=own buffers iterator=0 buffers",
    "fdr needs options": "select=xray-fdr init_raw finalize",
    "fdr states": f"{PIN} select=xray-fdr patch " + STEPS.format(f"{EVERY_CALL}:{QUICK}")
    + " buffers buffers flush buffers flush finalize",
    "profiling states": "select=xray-profiling patch " + STEPS.format(QUICK)
    + " buffers buffers flush buffers flush finalize",
    "empty profile": "select=xray-profiling init= finalize buffers flush",
    "fdr with no file": session("fdr", "outer=1", f"no_file_flush=true:{QUICK}"),
    "profile with no file": session("profiling", "outer=1", "no_flush=true"),
    "fdr erases": PIN + " " + session(
        "fdr", "leaf=1 custom=a sleep=90000 nest=2", f"func_duration_threshold_us=60000:{QUICK}"
    ),
    "a handler replaces a mode's": PIN + " " + session(
        "fdr", "outer=1 handler=1 outer=1 arg1=1 on_custom=1 custom=a", f"{EVERY_CALL}:{QUICK}"
    ),
    "profile order": session("profiling", "outer=1 nest=3 sleep=1 throw", QUICK),
}  # fmt: skip
LIBRARY_SCENES = {
    "by object": "objects load={0} objects max_in=1 first_in=1 handler=1 plug patch_object=1 plug"
    " leaf=1 unpatch_object=1 plug patch_first_in=1 plug unpatch_first_in=1 plug patch=16777217"
    " name=16777217 plug unpatch patch_object=2 max_in=2 first_in=2",
    "unloaded": "load={0} handler=1 patch unload objects patch_object=1 unpatch load={0} objects"
    " patch plug unpatch",
}


def agree(project, drivers, steps, env=None):
    theirs = drive(project, drivers.stock(), steps, env)
    ours = drive(project, drivers.ours(), steps, env)
    assert ours.answers == theirs.answers
    assert [log.story() for log in ours.logs] == [log.story() for log in theirs.logs]
    assert ours.errors == ""
    return ours


@pytest.mark.parametrize("scene", SCENES)
def test_the_api_answers_alike(project, drivers, scene):
    assert agree(project, drivers, SCENES[scene]).answers


@pytest.mark.parametrize("scene", LIBRARY_SCENES)
def test_a_stock_library_is_handled_alike(project, drivers, scene):
    answers = agree(project, drivers, LIBRARY_SCENES[scene].format(drivers.plugin())).answers
    assert any(re.fullmatch(r"call \d{8} 0", answer) for answer in answers)


@pytest.mark.parametrize(
    ("general", "basic"),
    [
        ("xray_mode=xray-basic", EVERY_CALL),
        ("xray_mode='xray-basic',unknown=1", "func_duration_threshold_us=60000"),
        ("xray_naive_log=yes xray_naive_log_func_duration_threshold_us=", ""),
        ("xray_naive_log=1:xray_naive_log_max_stack_depth=1", f"{EVERY_CALL}\n"),
        ("xray_mode=xray-basic", f"{EVERY_CALL}\tmax_stack_depth=1,max_stack_depth=+9"),
    ],
)
def test_basic_mode_logs_alike(project, drivers, general, basic):
    env = {"XRAY_OPTIONS": f"patch_premain=1 {general}", "XRAY_BASIC_OPTIONS": basic}
    steps = f"{PIN} current outer=2 custom=a sleep=90000 nest=3 init=max_stack_depth=1 finalize"
    log = agree(project, drivers, steps + " leaf=1 flush buffers", env).log
    assert re.fullmatch(r"log\.ours-clang-22\.[A-Za-z0-9]{6}", log.path.name)
    assert log.path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("compiler", ["clang-14", "clang-19", "gcc"])
@pytest.mark.parametrize("mode", MODES)
def test_other_compilers_give_the_same_log(project, drivers, compiler, mode):
    steps = f"{PIN} outer=1 nest=2 custom=hello"
    env = from_environment(mode) if mode == "basic" else None  # or stock would write nothing
    steps = steps if env else session(mode, steps, f"{EVERY_CALL}:{QUICK}")
    theirs = drive(project, drivers.stock(), steps, env).log.story()
    assert drive(project, drivers.ours(compiler), steps, env).log.story() == theirs


@pytest.mark.parametrize("compiler", ["clang-14", "clang-19", "gcc"])
def test_other_compilers_events_reach_handlers(project, drivers, compiler):
    steps = "on_custom=1 on_typed=1 custom=a patch=typed custom=b typed=c patch custom=d"
    answers = drive(project, drivers.ours(compiler), steps).answers
    assert answers[2:] == ["patch 1", "typed 9 c", "patch 1", "custom d"]


@pytest.mark.parametrize("tool", ["llvm-xray-14", "llvm-xray-22"])
@pytest.mark.parametrize("mode", ["basic", "fdr"])
def test_the_stock_tool_counts_threads_exactly(project, drivers, tool, mode):
    run = drive(project, drivers.ours(), session(mode, "threads=4 idle custom=a typed=b outer=3"))
    text = project.run(tool, "convert", "-f", "yaml", run.log.path).stdout
    records = re.findall(r"func-id: (\d+),.* thread: (\d+),.* kind: function-(\w+)", text)
    entries = Counter(run.names[int(id_)] for id_, _, kind in records if kind == "enter")
    outers = 4 * 500 + 10 + 3
    once = {"custom": 1, "typed": 1}
    assert entries == {"leaf": 2 * outers, **dict.fromkeys(OUTER, outers), **once}
    assert len(records) == 2 * entries.total()
    assert len({thread for _, thread, _ in records}) == 6
    assert text.count("args: [ 42 ]") == outers


@pytest.mark.parametrize("tool", ["llvm-xray-14", "llvm-xray-22"])
def test_account_takes_a_basic_log_of_several_threads(project, drivers, tool):
    run = drive(project, drivers.ours(), "sleep=1 idle threads=4", from_environment("basic"))
    rows = project.run(tool, "account", "-f", "csv", run.log.path).stdout.splitlines()[1:]
    counts = {run.names[int(row.split(",")[0])]: int(row.split(",")[1]) for row in rows}
    assert counts == {"sleeper": 1, "leaf": 4021, **dict.fromkeys(OUTER, 2010)}


def test_fdr_ids_end_at_sixteen_objects(project, drivers):
    for i in range(17):
        shutil.copy(drivers.plugin(), project.folder / f"{i}.so")
    steps = " ".join(f"load=./{i}.so plug" for i in range(17))
    fdr = drive(project, drivers.ours(), session("fdr", steps))
    assert fdr.log.calls() == {f"{i}.1": 1 for i in range(1, 16)}
    assert "lost 4 events of objects from 16 up" in fdr.errors
    basic = drive(project, drivers.ours(), session("basic", steps + " unpatch"))
    assert basic.log.calls() == {f"{i}.1": 1 for i in range(1, 18)}
