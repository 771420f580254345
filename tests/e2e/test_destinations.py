"""No command loses a recording that it did not announce replacing."""

from contextlib import ExitStack

from live import expect_line, go_on, recording


def calls(project, path):
    return project.functions(path)["inner"]["calls"]


def test_recorders_that_run_together_each_keep_a_file(project, steps):
    project.record(steps, "calls", 7)
    with ExitStack() as stack:
        recorders = {
            count: stack.enter_context(
                recording(project, steps, "calls", count, "say", "up", "read")
            )
            for count in (1, 10, 100, 1000)
        }
        for recorder in recorders.values():
            expect_line(recorder.stdout, "up")
        for count, recorder in recorders.items():
            said = recorder.communicate("\n", timeout=60)[1]
            path = said.split("Wrote ")[1].split()[0]
            assert calls(project, path) == count
            assert f" {count:,}  inner" in said
            assert path == "fluoro.data" or f"this one goes to {path}" in said
        stack.pop_all()
    assert calls(project, "fluoro.data.old") == 7


def test_empty_runs_leave_the_last_good_recording(project, steps):
    project.record(steps, "calls", 7)
    for _ in range(3):
        project.record("--only", "no_such_function", steps)
    assert calls(project, "fluoro.data.old") == 7


def test_replacing_the_older_file_is_announced(project, steps):
    said = [project.record(steps, "calls", count).stderr for count in (1, 2, 3)]
    assert ["fluoro.data.old" in text for text in said] == [False, True, True]
    assert ["replaces the one before" in text for text in said] == [False, False, True]


def test_a_live_recording_is_never_replaced(project, steps):
    project.record("-o", "other", steps, "calls", 1)
    with recording(project, steps, "calls", 5, "say", "up", "read", "calls", 6) as recorder:
        expect_line(recorder.stdout, "up")
        (project.folder / "link").symlink_to("fluoro.data")
        for command in (["snapshot", recorder.pid], ["merge", "other"]):
            for name in ("fluoro.data", "link"):
                done = project.fluoro(*command, "-o", name, status=1)
                assert "still being written" in done.stderr
        project.fluoro("snapshot", recorder.pid)
        assert "fluoro-snapshot.data.old" in project.fluoro("snapshot", recorder.pid).stderr
        go_on(recorder)
        assert recorder.wait(60) == 0
    assert calls(project, "fluoro.data") == 11
    assert calls(project, "fluoro-snapshot.data.old") == 5


def test_other_outputs_do_not_replace_a_recording(project, steps):
    for count in (1, 2):
        project.record(steps, "calls", count)
    for command in (["export", "--format", "folded"], ["view"], ["merge"]):
        project.fluoro(*command, "fluoro.data.old", "-o", "fluoro.data", status=2)
    assert [calls(project, name) for name in ("fluoro.data.old", "fluoro.data")] == [1, 2]


def test_a_link_stays_a_link(project, steps):
    (project.folder / "fluoro.data").symlink_to("target")
    for count in (1, 2):
        project.record(steps, "calls", count)
    assert (project.folder / "fluoro.data").is_symlink()
    assert [calls(project, name) for name in ("target.old", "target")] == [1, 2]
