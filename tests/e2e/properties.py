"""What holds for every recording, whatever made it. Functions are told apart by name."""

from collections import Counter, defaultdict
from dataclasses import dataclass

FUNCTIONS_ASKED = 3  # `slowest` takes one function at a time
ROUNDING_NS = 2  # of a profile's conversion from ticks, for each figure


@dataclass
class Stretch:
    """A call as `replay` shows it: all of it, unless a fiber switch or a gap divides it."""

    name: str
    depth: int
    start: int
    resumed: bool
    nested: bool  # in a call of the same function
    end: int = 0
    duration: int = 0
    stalled: int = 0
    ending: str | None = None

    @property
    def time(self):
        return self.end - self.start - self.stalled


def replayed(project, path):
    """Each thread's stretches. No call outlasts its caller, and time never steps back."""
    threads, stacks, clocks = defaultdict(list), defaultdict(list), Counter()
    for event in project.json("replay", path)["events"]:
        thread = event["pid"], event["tid"]
        stack, time = stacks[thread], event["time_ns"]
        assert time >= clocks[thread], event
        if event["type"] == "stall":  # it holds no earlier event
            assert not stack or time - event["duration_ns"] >= clocks[thread] - ROUNDING_NS, event
        clocks[thread] = time
        if event["type"] in ("enter", "resume"):
            assert event["depth"] == len(stack), event
            resumed = event["type"] == "resume"
            nested = any(caller.name == event["name"] for caller in stack)
            stack.append(Stretch(event["name"], len(stack), time, resumed, nested))
            threads[thread].append(stack[-1])
        elif event["type"] in ("exit", "suspend"):
            call = stack.pop()
            assert call.name == event["name"], event
            call.end, call.duration = time, event["duration_ns"]
            call.ending = "suspended" if event["type"] == "suspend" else event.get("ending")
            assert call.resumed or call.duration == call.time, event
        elif event["type"] == "stall":
            for call in stack:
                call.stalled = min(call.stalled + event["duration_ns"], time - call.start)
    assert not any(stacks.values())
    return threads


def check_states(row):
    if row["running_ns"] is not None:
        assert row["running_ns"] + row["blocked_ns"] + row["preempted_ns"] == row["self_ns"], row


def check_tree(nodes):
    inside = Counter()
    for node in nodes:
        inside[node["parent"]] += node["total_ns"]
    for node in nodes:
        assert node["total_ns"] == node["self_ns"] + inside[node["id"]], node
        assert (node["max_ns"] or 0) <= node["total_ns"], node
        check_states(node)


def check_report_against_tree(report, nodes):
    for key in ("self_ns", "waiting_ns", "samples"):
        rows, paths = Counter(), Counter()
        for sums, items in ((rows, report["functions"]), (paths, nodes)):
            for item in items:
                sums[item["name"]] += item[key] or 0
        assert +rows == +paths, key
    assert report["total_ns"] == sum(node["total_ns"] for node in nodes if node["parent"] is None)
    for row in report["functions"]:
        check_states(row)
        assert row["self_ns"] <= row["total_ns"] <= report["total_ns"], row
        if row["tier"] == "timed" or not row["uncertain"]:
            assert (row["max_ns"] or 0) <= row["total_ns"], row
        if row["median_ns"] is not None:
            assert row["median_ns"] <= row["p99_ns"] <= row["max_ns"], row


def timed_roots(nodes):
    """The time in the outermost calls that probes saw, by thread."""
    times, is_inside = Counter(), {None: False}
    for node in nodes:
        is_call = node["calls"] is not None
        is_inside[node["id"]] = is_call or is_inside[node["parent"]]
        if is_call and not is_inside[node["parent"]]:
            times[node["pid"], node["tid"]] += node["total_ns"]
    return times


def check_lives(info, nodes, threads):
    """A thread's rows, its stalls and its time outside all calls add up to its life."""
    lives, rows = defaultdict(list), timed_roots(nodes)
    for thread in info["threads"]:
        lives[thread["pid"], thread["tid"]].append((thread["start_ns"], thread["end_ns"]))
    for thread, spans in lives.items():
        life = sum(end - start for start, end in spans)
        assert rows[thread] <= life + ROUNDING_NS * len(nodes), thread
        roots = [call for call in threads.get(thread, []) if not call.depth]
        if not roots:
            continue
        edges = [
            min(spans)[0],
            *(t for call in roots for t in (call.start, call.end)),
            max(spans)[1],
        ]
        gaps = [after - before for before, after in zip(edges[::2], edges[1::2], strict=True)]
        assert min(gaps) >= 0, thread
        stalls = sum(call.stalled for call in roots)
        assert rows[thread] + stalls + sum(gaps) == edges[-1] - edges[0], thread


def check_slowest(project, path, name, stretches):
    answer = project.json("slowest", name, path)
    wanted = [call for call in stretches if not call.nested and call.ending != "suspended"]
    found = [call for call in answer["calls"] if call["name"] == name]
    assert sorted(call["duration_ns"] for call in found) == sorted(c.duration for c in wanted), name
    for call in found:
        if call["running_ns"] is not None:
            parts = call["running_ns"] + call["runnable_ns"] + call["blocked_ns"]
            assert parts == call["duration_ns"], call
        assert all(callee["total_ns"] <= call["duration_ns"] for callee in call["callees"]), call
        waited = sum(wait["duration_ns"] for wait in call["waits"] or [])
        assert waited <= call["end_ns"] - (call["start_ns"] or 0), call


def check_timeline_against_report(project, path, report, threads):
    by_name = defaultdict(list)
    for call in (call for calls in threads.values() for call in calls):
        by_name[call.name].append(call)
    calls = Counter()
    for row in report["functions"]:
        calls[row["name"]] += row["timed_calls"] or 0
    assert +calls == +Counter({n: sum(not c.resumed for c in cs) for n, cs in by_name.items()})
    plain = [name for name in by_name if name.isidentifier()]
    for name in sorted(plain, key=lambda name: -len(by_name[name]))[:FUNCTIONS_ASKED]:
        check_slowest(project, path, name, by_name[name])


def check_recording(project, path="fluoro.data"):
    info = project.json("info", path)
    if info["mode"] == "count":
        return
    report = project.json("report", path)
    nodes = project.json("tree", path)["nodes"]
    check_tree(nodes)
    check_report_against_tree(report, nodes)
    raw = project.json("tree", "--raw", "--per-thread", path)["nodes"]
    check_tree(raw)
    threads = replayed(project, path) if info["mode"] != "profile" else {}
    # With counted functions, samples decide which paths the calls lie on.
    if all(row["tier"] != "counted" for row in report["functions"]):
        check_lives(info, raw, threads)
    if threads:
        check_timeline_against_report(project, path, report, threads)
