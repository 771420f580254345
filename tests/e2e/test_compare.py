"""diff and merge, on recordings with exact times and simulated noise."""

import random

import pytest
from scripted import Call, Script, counted

COSTS = {"parse": 40_000, "plan": 90_000, "scan": 150_000, "sort": 60_000, "send": 20_000}


def run(project, path, seed, *, factors=None, drift=1.0, extra=()):
    """A run on a machine that is `drift` times slower."""
    chance = random.Random(seed)

    def call(name, cost, callees=()):
        cost *= drift * (factors or {}).get(name, 1) * chance.uniform(0.97, 1.05)
        return Call(name, int(cost), list(callees))

    rounds = [call("serve", 10_000, [call(*item) for item in COSTS.items()]) for _ in range(200)]
    main = call("main", 300_000, [*rounds, *extra])
    return Script().add("cost", 10 + seed, 15).thread(100, "main", main).write(project, path)


def changes(project, *arguments):
    rows = project.json("diff", *arguments)["functions"]
    return [(row["name"], row["verdict"]) for row in rows if row["verdict"] != "same"]


def single(project, path, *callees):
    return Script().thread(100, "main", Call("main", 0, list(callees))).write(project, path)


def batch(project, folder, milliseconds):
    (project.folder / folder).mkdir()
    for index, amount in enumerate(milliseconds):
        single(project, f"{folder}/{index}.data", Call("work", int(amount * 10**6)))
    return folder


@pytest.mark.parametrize(("after", "verdict"), [(179, "slower"), (152, "same"), (100, "faster")])
def test_single_runs_show_what_was_measured_against_one_threshold(project, after, verdict):
    pair = [single(project, f"{ms}", Call("work", ms * 10**6)) for ms in (144, after)]
    diff = project.json("diff", *pair)
    row = diff["functions"][0]
    assert (diff["verdict"], row["verdict"], diff["threshold"]) == (verdict, verdict, 0.1)
    assert [diff["growth"], row["growth"]] == pytest.approx([after / 144 - 1] * 2, abs=1e-6)
    text = project.fluoro("diff", *pair).stdout
    assert text.startswith("The program ")
    assert "threshold for a change is 10%" in text
    project.fluoro("diff", "--fail-above=5", *pair, status=3 if after > 144 else 0)


def test_a_planted_slowdown_comes_first(project):
    before, again = run(project, "before", 0), run(project, "again", 1)
    assert (
        "No change beyond noise" in project.fluoro("diff", "--fail-above=1", before, again).stdout
    )
    slow = run(project, "slow", 1, factors={"sort": 1.2})
    assert changes(project, before, slow) == [("sort", "slower")]
    assert changes(project, slow, before) == [("sort", "faster")]
    assert "sort" in project.fluoro("diff", "--fail-above", "10%", before, slow, status=3).stderr
    project.fluoro("diff", "--fail-above", "40", before, slow)


@pytest.mark.parametrize("drift", [1.15, 1.25, 2])
def test_a_slowdown_of_everything_counts(project, drift):
    pair = run(project, "before", 0), run(project, "after", 1, drift=drift)
    assert project.json("diff", *pair)["growth"] == pytest.approx(drift - 1, abs=0.01)
    project.fluoro("diff", "--fail-above=10", *pair, status=3)
    project.fluoro("diff", "--fail-above=10", "--keep-drift", *pair, status=3)


def test_runs_are_judged_against_their_spread(project):
    steady = batch(project, "steady", [99, 100, 101, 100, 100])
    slower = batch(project, "slower", [105, 106, 107, 106, 106])
    diff = project.json("diff", steady, slower)
    assert (diff["verdict"], diff["before"]["runs"], diff["threshold"]) == ("slower", 5, None)
    margin = 2.306 * (0.5 / 5 + 0.5 / 5) ** 0.5 / 100  # Student's t with 8 degrees of freedom
    assert diff["growth_low"] == pytest.approx(0.06 - margin, abs=1e-5)
    assert diff["growth_high"] == pytest.approx(0.06 + margin, abs=1e-5)
    assert changes(project, steady, slower) == [("work", "slower")]
    wild = batch(project, "wild", [80, 150, 90, 160, 100, 140])
    assert project.json("diff", steady, wild)["verdict"] == "same"
    assert project.json("diff", steady, wild)["growth"] == pytest.approx(0.2)

    for folder in (steady, slower):
        project.fluoro("merge", folder, "-o", f"{folder}.data")
    merged = project.json("diff", "steady.data", "slower.data")
    assert merged["functions"] == diff["functions"]


def test_inlining_is_no_change(project):
    leaf = Call("leaf", 10**5)
    helper = Call("helper", 10**6, [leaf])
    other = Call("other", 10**6, [helper] * 10)
    called = single(project, "called", Call("caller", 50, [helper] * 100), other)
    for name, kept in [("everywhere", 0), ("in-one-caller", 0), ("at-one-site", 50)]:
        inlined = [helper] * kept + [leaf] * (100 - kept)
        rest = Call("other", 11 * 10**6, [leaf] * 10) if name == "everywhere" else other
        single(project, name, Call("caller", 50 + (100 - kept) * 10**6, inlined), rest)
        for pair in [(called, name), (name, called)]:
            diff = project.json("diff", "--fail-above=1", *pair)
            assert not [row for row in diff["functions"] if row["significant"]]
            rows = {row["name"]: row for row in diff["functions"]}
            assert (rows["caller"]["growth"], rows["helper"]["compared_in"]) == (0, "caller")

    worse = single(project, "worse", Call("caller", 125 * 10**6, [leaf] * 100), other)
    row = project.json("diff", called, worse)["functions"][0]
    assert (row["name"], row["verdict"]) == ("caller", "slower")
    assert row["growth"] == pytest.approx(0.25, abs=1e-4)


def test_waiting_is_not_running_and_modes_that_differ_are_told(project):
    for name, slept in [("short", 10), ("long", 500)]:
        script = Script(waits=True).thread(100, "main", Call("work", (100 + slept) * 10**6))
        script.add("wait", 10**6, (1 + slept) * 10**6, 0).write(project, name)
    done = project.fluoro("diff", "--fail-above=1", "short", "long")
    assert "100 ms -> 100 ms" in done.stdout
    assert "blocked for 10.0 ms -> 500 ms" in done.stdout
    project.fluoro("merge", "short", "long", "-o", "sum")
    assert project.functions("sum")["work"]["waiting_ns"] == 510 * 10**6
    assert "modes differ" in project.fluoro("diff", "short", "sum").stderr


def test_a_rare_stall_is_a_change(project):
    after = run(project, "after", 1, extra=[Call("send", 100_000_000)])
    assert changes(project, run(project, "before", 0), after) == [("send", "slower")]


def test_calls_and_cost_are_told_apart(project):
    before = run(project, "before", 0, extra=[Call("old", 10)])
    extra = [Call("scan", 150_000)] * 200 + [Call("added", 20_000_000)]
    after = run(project, "after", 1, extra=extra)
    assert changes(project, before, after) == [
        ("scan", "slower"),
        ("added", "new"),
        ("old", "vanished"),
    ]
    row = project.json("diff", before, after)["functions"][0]
    assert (row["before_calls"], row["after_calls"]) == (200, 400)
    assert row["from_calls_ns"] + row["from_cost_ns"] == row["change_ns"]
    assert row["from_calls_ns"] == pytest.approx(row["change_ns"], rel=0.05)


def test_count_recordings_compare_calls(project):
    before = counted({"step": 100, "other": 5000}).write(project, "before")
    after = counted({"other": 5000, "step": 110}).write(project, "after")
    assert changes(project, before, after) == [("step", "more calls")]
    project.fluoro("diff", "--fail-above=9", before, after, status=3)
    project.fluoro("diff", "--fail-above=10", before, after)
    project.fluoro("diff", "--fail-above=0", after, before)
    assert "only calls" in project.fluoro("diff", before, run(project, "timed", 0)).stderr
    empty = Script().write(project, "empty")
    assert "no calls" in project.fluoro("diff", "--fail-above=5", before, empty, status=1).stderr


def test_merge_adds_up_and_is_associative(project):
    parts = [run(project, name, seed) for seed, name in enumerate("abc")]
    for inputs, output in [
        ("abc", "all"),
        ("ab", "d"),
        ("dc", "left"),
        ("bc", "e"),
        ("ae", "right"),
    ]:
        project.fluoro("merge", *inputs, "-o", output)
    assert project.json("report", "all") == project.json("report", "left")
    assert project.json("report", "all") == project.json("report", "right")
    merged = project.functions("all", "--raw")["scan"]
    rows = [project.functions(part, "--raw")["scan"] for part in parts]
    for key, join in [("calls", sum), ("self_ns", sum), ("total_ns", sum), ("max_ns", max)]:
        assert merged[key] == join(row[key] for row in rows)
    assert merged["median_ns"] == pytest.approx(COSTS["scan"], rel=0.07)
    subtracted = sum(project.json("report", part)["subtracted_ns"] for part in parts)
    assert project.json("report", "all")["subtracted_ns"] == pytest.approx(subtracted, rel=0.01)
    assert project.json("info", "left")["runs"] == 3


def test_merge_keeps_losses_and_mutes(project):
    script = counted({"step": 3}).add("lost", 5).add("mute", 0, 70)
    project.fluoro("merge", script.write(project, "a"), "a", "-o", "sum")
    report = project.json("report", "sum")
    row = report["functions"][0]
    assert (report["mode"], report["lost_events"], row["calls"], row["muted"]) == (
        "count",
        10,
        6,
        True,
    )


def test_a_failed_merge_loses_nothing(project):
    timed, counts = run(project, "timed", 0), counted({"main": 4}).write(project, "counts")
    output = project.write("out", "precious")
    assert "--counts" in project.fluoro("merge", timed, counts, "-o", output, status=1).stderr
    project.fluoro("merge", timed, "missing", "-o", output, status=1)
    assert "also an input" in project.fluoro("merge", timed, "-o", "./timed", status=2).stderr
    assert "No space" in project.fluoro("merge", timed, "-o", "/dev/full", status=1).stderr
    assert output.read_text() == "precious"
    project.fluoro("merge", "--counts", timed, counts, "-o", output)
    assert project.functions(output)["main"]["calls"] == 5
    assert output.stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in project.folder.iterdir()) == [
        "counts",
        "out",
        "out.old",
        "timed",
    ]


def test_static_namesakes_stay_apart_across_rebuilds(project, compiler):
    """The second build has another folder, moved lines, and the files linked in another order."""
    for build, step, disk_calls in [("old", 1, 5), ("new", -1, 9)]:
        for part, calls in [("net", 3), ("disk", disk_calls)]:
            project.write(
                f"{build}/{part}/util.c",
                "\n" * disk_calls
                + 'static __attribute__((noinline)) void step(void) { __asm__ volatile(""); }\n'
                + f"void {part}(void) {{ for (int i = 0; i < {calls}; i++) step(); }}\n",
            )
        main = project.write(
            f"{build}/main.c", "void net(void), disk(void);\nint main(void) { net(); disk(); }\n"
        )
        sources = [f"{build}/net/util.c", f"{build}/disk/util.c"][::step]
        program = project.build(main, *sources, compiler=compiler, output=f"{build}.bin")
        project.record("--mode=count", "-o", f"{build}.data", program)
    rows = project.json("diff", "old.data", "new.data")["functions"]
    assert [(r["before_calls"], r["after_calls"]) for r in rows if r["name"] == "step"] == [
        (5, 9),
        (3, 3),
    ]
    project.fluoro("merge", "old.data", "new.data", "-o", "sum")
    rows = project.json("report", "sum")["functions"]
    assert [row["calls"] for row in rows if row["name"] == "step"] == [14, 6]
