"""One small project, built by each build system with `fluoro cc` as its compiler."""

import os
import shutil

import pytest
from harness import FLUORO, PROGRAMS, cxx
from sleds import SHAPES, assert_project_is_traced, kinds

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def sources(project):
    shutil.copytree(PROGRAMS / "project", project.folder, dirs_exist_ok=True)
    return project


def settings(compiler, prefix="fluoro cc", **others):
    return {
        "PATH": f"{FLUORO.parent}:{os.environ['PATH']}",
        "CC": f"{prefix} {compiler}",
        "CXX": f"{prefix} {cxx(compiler)}",
        **others,
    }


def cache_hits(project, env):
    lines = project.run("ccache", "--print-stats", env=env).stdout.splitlines()
    return sum(int(line.split()[1]) for line in lines if line.split()[0].endswith("_cache_hit"))


def test_make(sources, compiler):
    sources.run("make", env=settings(compiler))
    assert_project_is_traced(sources, "./app")


def test_autoconf_with_automake_and_libtool(sources):
    sources.run("autoreconf", "--install")
    sources.run("./configure", env=settings("gcc"))
    sources.run("make", env=settings("gcc"))
    assert_project_is_traced(sources, "./app")


def test_cmake(sources, compiler):
    sources.run("cmake", "-GNinja", "-Bout", "-DCMAKE_BUILD_TYPE=Release", env=settings(compiler))
    sources.run("ninja", "-Cout", env=settings(compiler))
    assert_project_is_traced(sources, "out/app")


def test_cmake_with_a_launcher(sources, compiler):
    launchers = [
        f"-DCMAKE_{language}_{step}_LAUNCHER={FLUORO};cc"
        for language in ["C", "CXX"]
        for step in ["COMPILER", "LINKER"]
    ]
    sources.run("cmake", "-GNinja", "-Bout", *launchers, env={"CC": compiler, "CXX": cxx(compiler)})
    sources.run("ninja", "-Cout")
    assert_project_is_traced(sources, "out/app")


def test_meson(sources, compiler):
    sources.run("meson", "setup", "out", "--werror", env=settings(compiler))
    sources.run("ninja", "-Cout", env=settings(compiler))
    assert_project_is_traced(sources, "out/app")


def test_ccache_keeps_plain_and_instrumented_objects_apart(sources, compiler):
    cache = {"CCACHE_DIR": str(sources.folder / "cache")}
    sources.run("make", env=settings(compiler, "ccache", **cache))
    for hits in [0, 3]:
        sources.run("make", "--always-make", env=settings(compiler, "fluoro cc ccache", **cache))
        assert cache_hits(sources, cache) == hits
        assert_project_is_traced(sources, "./app")


def test_ccache_sees_a_change_to_an_attribute_list(project):
    command = ["cc", "ccache", "gcc", "-c", SHAPES, "-fxray-attr-list=list"]
    for name in ["leaf", "tail"]:
        project.write("list", f"[never]\nfun:*\n[always]\nfun:{name}\n")
        project.fluoro(*command, env={"CCACHE_DIR": str(project.folder / "cache")})
        project.run("gcc", "shapes.o", "-o", "program")
        assert kinds(project).keys() == {name}
