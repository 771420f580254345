"""A library is traced however it is loaded, also where the loader hides the runtime from it."""

import pytest
from harness import FLUORO, PROGRAMS, Project

PLUGIN = """
__attribute__((noipa)) int turn(int i) { return i; }
int run(int count) { int sum = 0; while (count--) sum += turn(count); return sum; }
"""
HOST = PROGRAMS / "record/plugin_host.c"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("plugins"))
    source, lib = project.write("plugin.c", PLUGIN), FLUORO.parent / "lib"
    links = {
        "bare.so": ["-nostdlib"],
        "libc.so.9": ["-Wl,--no-as-needed", "-lc"],
        "api.so": ["-Wl,--no-as-needed", f"-L{lib}", "-lfluoro", f"-Wl,-rpath,{lib}"],
    }
    for name, flags in links.items():
        project.build(source, "-shared", "-fPIC", *flags, output=name)
    project.fluoro("cc", "gcc", "-O2", "-fPIC", "-c", source)
    project.run("gcc", "-shared", "plugin.o", "-o", "unannounced.so")
    project.run("gcc", HOST, "-o", "plain")
    project.build(HOST, output="traced")
    project.build(HOST, "-static", output="static")
    project.build(
        HOST, f"-Wl,--version-script={project.write('v', '{local:*;};')}", output="hiding"
    )
    return project.folder


def check(project, *command):
    assert project.record(*command).stdout == "4950\n" * 2
    assert project.functions()["turn"]["calls"] == 200
    assert project.json("report")["incomplete"] == []


@pytest.mark.parametrize("host", ["plain", "traced"])
@pytest.mark.parametrize("library", ["bare.so", "libc.so.9", "api.so"])
@pytest.mark.parametrize("how", ["deep", "apart"])
def test_a_library_that_is_kept_apart(project, built, host, library, how):
    check(project, built / host, built / library, how)


@pytest.mark.parametrize("host", ["static", "hiding"])
@pytest.mark.parametrize("library", ["bare.so", "libc.so.9"])
def test_a_host_that_exports_nothing(project, built, host, library):
    check(project, built / host, built / library, "usual")


@pytest.mark.parametrize("how", ["usual", "apart"])
def test_a_host_with_no_runtime_runs_as_usual(project, built, how):
    assert project.run(built / "plain", built / "bare.so", how).stdout == "4950\n" * 2


@pytest.mark.parametrize("host", ["plain", "traced"])
def test_a_library_that_never_announces_its_sleds_is_named(project, built, host):
    said = project.record(built / host, built / "unannounced.so", "usual").stderr
    assert "no events lost" not in said
    [entry] = project.json("report")["incomplete"]
    assert entry["what"].endswith("unannounced.so")
    assert "link it through `fluoro cc` too" in entry["why"]
