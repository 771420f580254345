"""Fluoro is cloned, built, installed and packaged outside the checkout; its sources are deleted."""

import os
import shutil
from types import SimpleNamespace

import pytest
from harness import PROGRAMS, ROOT, Project, cxx
from sleds import SHAPES, SHAPES_CALLS, assert_project_is_traced

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("install")]


class Installed(Project):
    def __init__(self, folder, prefix):
        super().__init__(folder)
        self.prefix = prefix

    def fluoro(self, *arguments, **options):
        return self.run(self.prefix / "bin" / "fluoro", *arguments, **options)


def not_source(folder, names):
    builds = ["build*"] if folder == str(ROOT) else []
    return shutil.ignore_patterns(".git", "node_modules", "__pycache__", *builds)(folder, names)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    work = Project(tmp_path_factory.mktemp("release"))
    origin = work.folder / "origin"
    shutil.copytree(ROOT, origin, ignore=not_source)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    work.run(*git, "init", "--initial-branch=main")
    work.run(*git, "add", "--all")
    work.run(*git, "commit", "--no-gpg-sign", "--message=Release")

    work.run("git", "clone", origin.as_uri(), "clone")
    work.run("cmake", "-Sclone", "-Bclone/build", "-GNinja", "-DCMAKE_BUILD_TYPE=None")
    work.run("cmake", "--build", "clone/build", timeout=600)
    work.run("cmake", "--install", "clone/build", "--prefix", work.folder / "first")
    work.run("cpack", "--config", "clone/build/CPackConfig.cmake")
    shutil.rmtree(work.folder / "clone")

    (deb,) = work.folder.glob("fluoro_*.deb")
    work.run("dpkg-deb", "--extract", deb, "root")
    moved = (work.folder / "first").rename(work.folder / "moved")
    return SimpleNamespace(
        url=origin.as_uri(), deb=deb, tree=moved, package=work.folder / "root/usr"
    )


@pytest.fixture
def installed(tmp_path, release):
    return Installed(tmp_path, release.tree)


@pytest.mark.parametrize("way", ["tree", "package"])
def test_the_main_job(tmp_path, release, way, compiler):
    project = Installed(tmp_path, getattr(release, way))
    project.build(SHAPES, compiler=compiler)
    project.record("./program")
    assert project.functions()["leaf"]["calls"] == SHAPES_CALLS["leaf"]
    assert "shapes.c:" in project.fluoro("report").stdout


@pytest.mark.parametrize("way", ["tree", "package"])
def test_contents(project, release, way):
    prefix = getattr(release, way)
    wanted = """bin/fluoro-cc lib/libfluoro.a lib/libfluoro.so lib/libfluoro.so.1
        lib/pkgconfig/fluoro.pc lib/cmake/Fluoro/FluoroConfig.cmake share/doc/fluoro/copyright
        share/bash-completion/completions/fluoro share/fish/vendor_completions.d/fluoro.fish"""
    headers = [header.relative_to(ROOT) for header in (ROOT / "include").rglob("*.h")]
    assert [name for name in [*wanted.split(), *headers] if not (prefix / name).exists()] == []
    assert list(prefix.glob("share/zsh/*/_fluoro"))
    assert "--mode" in project.run("man", "-M", prefix / "share/man", "fluoro-record").stdout
    symbols = project.run("nm", "-D", "--defined-only", prefix / "lib/libfluoro.so").stdout
    functions = [line for line in symbols.splitlines() if " T " in line]
    assert functions
    assert all("@" in line for line in functions)


def test_the_package_names_its_dependencies(project, release):
    depends = project.run("dpkg-deb", "--field", release.deb, "Depends").stdout
    assert {"libc6", "libdw1", "libzstd1"} <= set(depends.split())
    assert "Inst fluoro" in project.run("apt-get", "--simulate", "install", release.deb).stdout


def test_a_link_on_the_path_finds_the_installation(installed):
    (installed.folder / "wrap").symlink_to(installed.prefix / "bin" / "fluoro-cc")
    installed.run("./wrap", "gcc", SHAPES, "-o", "program")
    installed.record("./program")
    assert installed.functions()["main"]["calls"] == 1


@pytest.mark.parametrize("link", [[], ["-static"]])
def test_pkg_config(installed, compiler, link):
    def ask(*question):
        env = {"PKG_CONFIG_PATH": str(installed.prefix / "lib" / "pkgconfig")}
        return installed.run("pkg-config", *question, "fluoro", env=env).stdout.split()

    sleds = ask(f"--variable={compiler.split('-')[0]}_flags")
    installed.run(compiler, "-O2", *sleds, *ask("--cflags"), "-c", SHAPES)
    rpath = [] if link else [f"-Wl,-rpath,{installed.prefix}/lib"]
    installed.run(compiler, "shapes.o", *link, *ask("--libs"), *rpath, "-o", "program")
    assert ("libfluoro.so.1" in installed.run("readelf", "-d", "program").stdout) == (not link)
    installed.record("./program")
    assert installed.functions()["leaf"]["calls"] == SHAPES_CALLS["leaf"]


def build_project(project, compiler, *options, env=None):
    env = {"CC": compiler, "CXX": cxx(compiler), **(env or {})}
    project.run("cmake", "-GNinja", "-S", PROGRAMS / "project", "-Bout", *options, env=env)
    project.run("ninja", "-Cout", "app")
    assert "libfluoro" not in project.run("readelf", "-d", "out/app").stdout
    assert_project_is_traced(project, "out/app")


def test_find_package(installed, compiler):
    options = ["-DFLUORO_FROM=package", f"-DCMAKE_PREFIX_PATH={installed.prefix}"]
    build_project(installed, compiler, *options)


@pytest.mark.parametrize("compiler", ["gcc", "clang-14"])
def test_fetch_content_builds_the_runtime_alone(installed, release, compiler):
    no_libraries = {"PKG_CONFIG_LIBDIR": os.devnull}
    build_project(installed, compiler, f"-DFLUORO_FROM={release.url}", env=no_libraries)
    assert not list(installed.folder.glob("out/**/libfluoro_trace.a"))
