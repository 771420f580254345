"""Attaching to a daemon works however it has set itself up, or else the message has the cause."""

import resource
import shutil

import pytest
from confinement import NOBODY, as_root, attach, refusal, unharmed


@pytest.mark.parametrize(
    "steps",
    [
        ["leader"],
        ["huge"],
        ["mlock"],
        ["nocaps"],
        pytest.param(["user", NOBODY], marks=as_root),
        pytest.param(["user", NOBODY, "leader"], marks=as_root),
    ],
)
def test_a_daemon_is_recorded(project, confined, steps):
    with unharmed(project, confined, *steps) as program:
        assert "no events lost" in attach(project, program.pid)


def test_a_program_that_the_loader_started(project, confined):
    loader = project.run("readelf", "-p", ".interp", confined).stdout.split()[-1]
    with unharmed(project, loader, confined) as program:
        attach(project, program.pid)


@as_root
def test_a_chroot_needs_memory_to_share(project, confined):
    (project.folder / "jail/dev/shm").mkdir(parents=True)
    mount = f"mount -t tmpfs tmpfs jail/dev/shm && exec {confined} chroot jail"
    with unharmed(project, "unshare", "-m", "sh", "-c", mount) as program:
        attach(project, program.pid)
    with unharmed(project, confined, "chroot", "/usr/share") as program:
        assert "mount a tmpfs on /usr/share/dev/shm" in refusal(project, program.pid)


def test_more_libraries_than_descriptors(project, confined):
    source = project.write("part.c", "void in_library(void) {}")
    library = project.build(source, "-shared", "-fPIC", output="part.so")
    for number in range(150):
        shutil.copy(library, project.folder / f"part{number}.so")

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    with unharmed(project, confined, "load", "./part%ld.so", 150) as program:
        attach(project, program.pid, function="in_library", preexec_fn=limit)
    row = project.functions()["in_library"]
    assert (row["object"].endswith("part149.so"), row["line"]) == (True, 1)
    assert project.json("report")["incomplete"] == []
