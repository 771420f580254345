"""Whatever should be in a recording and is not, every reader names, with its cause."""

from scripted import Call, Script

ENTRY = {"what": "some calls", "why": "the <cause>, 100%"}


def test_every_reader_shows_the_account(project):
    script = Script().thread(1, "main", Call("main", 10))
    script.add("missing", ENTRY["why"]).add("note", "a remark").write(project)
    project.fluoro("merge", "fluoro.data", "fluoro.data", "-o", "merged.data")
    for command in (["report"], ["tree"], ["info"], ["replay"], ["slowest", "main"]):
        assert project.json(*command)["incomplete"] == [ENTRY]
        assert f"missing some calls: {ENTRY['why']}" in project.fluoro(*command).stderr
    assert project.json("report", "merged.data")["incomplete"] == [ENTRY]
    done = project.fluoro("export", "--format", "chrome", "-o", "out.json")
    assert ENTRY["why"] in done.stderr
    assert ENTRY["why"] in (project.folder / "out.json").read_text()


def test_lost_events_and_damage_are_in_the_account(project):
    Script().thread(1, "main", Call("main", 10)).add("lost", 42).write(project)
    assert [entry["what"] for entry in project.json("report")["incomplete"]] == ["42 events"]
    file = project.folder / "fluoro.data"
    file.write_bytes(file.read_bytes()[:-1])
    assert "cut short" in project.json("report")["incomplete"][1]["why"]


def test_a_whole_recording_has_an_empty_account(project, steps):
    assert "no events lost" in project.record(steps, "calls", 3).stderr
    assert project.json("report")["incomplete"] == []


REMAPS = """
#include <sys/mman.h>
#include <time.h>
__attribute__((noipa, aligned(4096), section("own_page"))) void spin(void)
{ for (volatile int i = 0; i < 100000; i++); }
int main(void)
{
    madvise((void *)((long)spin & -4096L), 4096, MADV_DONTNEED);
    while (clock() < CLOCKS_PER_SEC / 20)
        spin();
}
"""


def test_code_that_lost_its_probes_is_named(project):
    project.record(project.build(project.write("remaps.c", REMAPS)))
    [entry] = project.json("report")["incomplete"]
    assert entry["what"].startswith("the calls of spin in ")
    assert "its probes never fired" in entry["why"]
    project.record("--skip", "spin", "./program")
    assert project.json("report")["incomplete"] == []
