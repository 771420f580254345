"""The ways in which a program gets the XRay API, and what it may do to the runtime."""

import platform
import re

import pytest
from harness import FLUORO, ROOT, cxx
from xray_driver import (
    EVERY_CALL,
    INCLUDE,
    LIB,
    MODES,
    ONLY_MARKED,
    RUNTIME,
    SOURCES,
    drive,
    from_environment,
    take_logs,
)

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("xray_api")]

CLANGS = ["clang-14", "clang-19", "clang-22"]
EVERYTHING = ["-fxray-instrument", "-fxray-instruction-threshold=1"]
HOST = """#include <dlfcn.h>
#include <stddef.h>
int main(int argc, char **argv) {
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (library) ((void (*)(void))dlsym(library, "plug"))();
    return argc > 1 && !library;
}"""
PLUGGED = "+0.1 +1.1 -1.1 -0.1 +1.2 -1.2"
PORTABLE = "32 32 16 3 .1:3(2) event .1:1 "


def logged(project, *command, mode="basic", env=None):
    project.run(*command, env={**from_environment(mode), **(env or {})})
    (log,) = take_logs(project)
    return log.story()


@pytest.mark.parametrize("clang", CLANGS)
@pytest.mark.parametrize("way", ["wrapper", "line", "no link deps", "resource", "shared"])
def test_each_way_in_loads_a_stock_library(project, drivers, clang, way):
    project.write("host.c", HOST)
    exports = f"-Wl,--dynamic-list={LIB}/fluoro/exports.list"
    no_deps = "-fnoxray-link-deps" if clang == "clang-14" else "-fno-xray-link-deps"
    shared = ["-Wl,--no-as-needed", f"-L{LIB}", "-lfluoro", f"-Wl,-rpath,{LIB}"]
    resource = LIB / "fluoro" / "resource" / clang[-2:]
    if way == "line":
        project.run(clang, *EVERYTHING, "-c", "host.c")
    project.run(
        *{
            "wrapper": [FLUORO, "cc", clang, "host.c"],
            "line": [clang, "host.o", *RUNTIME, exports],
            "no link deps": [clang, *EVERYTHING, no_deps, "host.c", *RUNTIME, exports],
            "resource": [clang, *EVERYTHING, "host.c", "-resource-dir", resource],
            "shared": [clang, *EVERYTHING, no_deps, "host.c", *shared],
        }[way]
    )
    assert logged(project, "./a.out", drivers.plugin()) == PLUGGED
    assert "fluoro" in project.run("readelf", "-Sd", "a.out").stdout


def test_the_resource_script_serves_libraries_sanitizers_and_other_linkers(project):
    script, env = FLUORO.parent / "fluoro-resource-dir", {"XDG_CACHE_HOME": str(project.folder)}
    folder = project.run(script, "clang-22", env=env).stdout.strip()
    assert project.run(script, "clang-22", env=env).stdout.strip() == folder
    clang = ["clang-22", *EVERYTHING, "-resource-dir", folder]
    project.run(*clang, "-fxray-shared", "-fPIC", "-shared", SOURCES / "plugin.c", "-o", "p.so")
    project.run(*clang, "-fuse-ld=lld", "-fsanitize=address", project.write("host.c", HOST))
    words = logged(project, "./a.out", "./p.so").split()
    assert [word for word in words if word[1] == "1"] == ["+1.1", "-1.1", "+1.2", "-1.2"]

    assert "name a clang" in project.run(script, "gcc", status=1).stderr
    assert "exists" in project.run(script, "clang-22", "host.c", status=1).stderr
    assert (project.folder / "host.c").read_text() == HOST


def test_a_library_of_fluoro_cc_is_an_object_even_in_a_host_with_no_sleds(project, compiler):
    project.build(SOURCES / "plugin.c", "-shared", "-fPIC", compiler=compiler, output="p.so")
    project.build(project.write("host.c", HOST), "-fno-xray-instrument", compiler=compiler)
    story = logged(project, "./program", "./p.so")
    assert re.fullmatch(r"\+(1\.\d) -\1 \+(1\.\d) -\2", story)
    assert project.run("./program", env=from_environment("fdr")).stderr == ""
    assert take_logs(project) == []


def test_with_no_sleds_the_api_answers_as_stock_does(project):
    project.write(
        "bare.cc",
        """#include <cstdio>
        #include <xray/xray_interface.h>
        int main() {
            printf("%d %d %d %d %d %zu %zu %zu", __xray_patch(), __xray_unpatch(),
                   __xray_patch_function(1), __xray_set_handler(nullptr), __xray_remove_handler(),
                   __xray_max_function_id(), __xray_num_objects(), __xray_function_address(1));
        }""",
    )
    project.run("clang++-22", "-c", "bare.cc")
    for runtime in RUNTIME, ["-fxray-instrument"]:
        project.run("clang++-22", "bare.o", *runtime)
        assert project.run("./a.out").stdout == "0 0 3 0 0 0 0 0"


@pytest.mark.parametrize("mode", MODES)
def test_a_static_program_writes_its_log(project, mode):
    project.build(project.write("main.c", "int main(void) { return 0; }"), "-static")
    assert logged(project, "./program", mode=mode) == ("0.1=1" if "ro" in mode else "+0.1 -0.1")


def test_default_options_yield_to_the_variable(project):
    source = """int main(void) { return 0; }
        __attribute__((no_instrument_function)) const char *__xray_default_options(void)
        { return "patch_premain=1 xray_mode=xray-profiling xray_logfile_base=xray-log.own."; }"""
    project.build(project.write("main.c", source))
    project.run("./program")
    project.run("./program", env={"XRAY_OPTIONS": "xray_logfile_base=xray-log.other."})
    logs = {log.path.name.split(".")[1]: log.story() for log in take_logs(project)}
    assert logs == {"own": "0.1=1", "other": "0.1=1"}


def test_a_preloaded_runtime_leaves_the_variables_to_stocks(project, drivers):
    env = {**from_environment("basic"), "LD_PRELOAD": str(LIB / "libfluoro.so")}
    done = drive(project, drivers.stock(), "leaf=1", env)
    assert done.log.story() == "+leaf -leaf"
    assert "XRay: " not in done.errors


def test_the_shared_runtime_has_stocks_whole_api_with_versions(project, drivers):
    stock = set(re.findall(r" [tT] (__xray_[a-z]\w+)", project.run("nm", drivers.stock()).stdout))
    symbols = project.run("nm", "-D", "--defined-only", LIB / "libfluoro.so").stdout
    assert len(stock) > 40
    assert stock <= set(re.findall(r"(\w+)@@FLUORO_", symbols))


@pytest.mark.parametrize("compiler", ["gcc", *CLANGS])
@pytest.mark.parametrize("language", ["c99", "c++11"])
def test_our_headers_are_strict_c_and_cxx(project, compiler, language):
    driver, source = (cxx(compiler), "c++") if "+" in language else (compiler, "c")
    flags = ["-O2", f"-std={language}", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{INCLUDE}"]
    flags += ["-x", source, SOURCES / "portable.c"]
    project.fluoro("cc", driver, *ONLY_MARKED, *flags)
    assert project.run("./a.out").stdout == PORTABLE
    project.run(driver, *flags, "-fsyntax-only")  # and with no instrumentation


def test_the_records_are_laid_out_as_clangs(project):
    fields = {
        "XRayFileHeader": "Version Type CycleFrequency FreeForm TS FdrData.ThreadBufferSize",
        "XRayRecord": "RecordType CPU Type FuncId TSC TId PId Buffer",
        "XRayArgPayload": "RecordType Padding FuncId TId PId Arg TailPadding",
    }
    values = ["XRayArgPayload().RecordType", "XRayRecord().RecordType", "FDR_LOG", "flags()"]
    for name, members in fields.items():
        values += [f"sizeof({name})", f"alignof({name})"]
        values += [f"offsetof({name}, {member})" for member in members.split()]
    project.write(
        "layout.cc",
        """#include <cstddef>
        #include <cstdio>
        #include <ctime>
        #include <xray/xray_records.h>
        using namespace __xray;
        int flags() { static XRayFileHeader h; h.NonstopTSC = true; return ((char *)&h)[4]; }
        int main() {"""
        + "".join(f'printf("%d ", (int){value});' for value in values)
        + "}",
    )
    outputs = set()
    for command in ["clang++-22"], ["clang++-22", f"-I{INCLUDE}"], ["g++", f"-I{INCLUDE}"]:
        project.run(*command, "layout.cc")
        outputs.add(project.run("./a.out").stdout)
    assert len(outputs) == 1


def test_a_handler_cannot_destroy_the_programs_registers(project, compiler):
    project.build(SOURCES / "registers.c", *ONLY_MARKED, "-g0", compiler=compiler)
    # Valgrind's processor has AVX2 and no AVX-512, which takes other code.
    for emulator in ([], ["valgrind", "-q", "--tool=none", "--smc-check=all"]):
        assert project.run(*emulator, "./program").stdout == "2 8 2.5 6 1 42 15 12 2 0\n"


def test_ids_come_from_the_map_alone(project):
    """Only one object has xray_fn_idx, and one function has an event sled alone."""
    project.write("a.c", "volatile int v; void a(void) { v = 1; } void b(void) { v = 2; }")
    project.write("e.c", 'void event(void) { __xray_customevent("e", 1); }')
    project.write(
        "main.c",
        """#include <stdio.h>
        #include <xray/xray_interface.h>
        void a(void), b(void), event(void);
        static void on_call(int32_t id, XRayEntryType type) { printf("%d:%d ", id, type); }
        static void on_event(void *data, size_t size) { printf("event "); }
        int main(void) {
            __xray_set_handler(on_call);
            __xray_set_customevent_handler(on_event);
            printf("%zu %d ", __xray_max_function_id(), __xray_function_address(2) == (uintptr_t)b);
            printf("%d ", __xray_patch_function(2) + __xray_patch_function(3));
            a(), b(), event();
        }""",
    )
    project.run("clang-22", *EVERYTHING, "-fno-xray-function-index", "-c", "a.c")
    project.run("clang-22", *ONLY_MARKED, "-fxray-always-emit-customevents", "-c", "e.c")
    project.run("clang-22", f"-I{INCLUDE}", "a.o", "e.o", "main.c", *RUNTIME)
    assert project.run("./a.out").stdout == "3 1 2 2:0 2:1 event "


def test_a_sled_that_cannot_be_patched_fails_the_patch(project):
    source = """#include <sys/mman.h>
        #include <xray/xray_interface.h>
        FLUORO_XRAY_ALWAYS void spoiled(void) {}
        int main(void) {
            mprotect((void *)((uintptr_t)spoiled & -4096), 4096,
                     PROT_READ | PROT_WRITE | PROT_EXEC);
            *(volatile char *)(uintptr_t)spoiled = 0xcc;
            return __xray_patch();
        }"""
    project.build(project.write("main.c", source), *ONLY_MARKED, compiler="clang-22")
    assert "stay unpatched" in project.run("./program", status=3).stderr


@pytest.fixture(scope="module")
def stress(drivers):
    return drivers.make("stress", FLUORO, "cc", "gcc", "-O2", *ONLY_MARKED, SOURCES / "stress.c")


SMALL = f"{EVERY_CALL}:buffer_max=2:buffer_size=512:buffers_max=2:thread_buffer_size=64"


@pytest.mark.parametrize("mode", MODES)
def test_cycles_under_running_threads_with_two_buffers(project, stress, mode):
    env = {"GLIBC_TUNABLES": "glibc.malloc.arena_max=1"}
    done = project.run(stress, f"xray-{mode}", SMALL, 100 if mode == "basic" else 300, env=env)
    # A session that leaked would take 30 pages or more.
    assert int(done.stdout.split()[0]) < 300 * 30 / 4
    logs = take_logs(project)
    assert len(logs) == 1 if mode == "basic" else 250 < len(logs) <= 301
    assert {name for log in logs for name in log.calls()} == {"0.1", "0.2"}


@pytest.mark.parametrize("mode", MODES)
def test_a_signal_handler_that_interrupts_a_probe_is_refused(project, stress, mode):
    done = project.run(stress, f"xray-{mode}", EVERY_CALL, 20, "signals")
    assert int(done.stdout.split()[1]) > 0
    assert any(log.calls() for log in take_logs(project))


def test_the_queue_and_the_collector_are_clean_under_thread_sanitizer(project):
    runtime = ROOT / "src" / "runtime"
    sources = [*runtime.glob("os/*.c"), *runtime.glob("engine/**/*.c")]
    sources += [*runtime.glob("xray/*.c"), *runtime.glob("api/*.c")]
    sources += [runtime / "link" / "start.c", runtime / "link" / "static.c"]
    sources += runtime.glob(f"arch/{platform.machine()}/*.[cS]")
    project.write("ignore", "fun:sled*\n")  # code has no writable shadow
    flags = ["-g1", "-fsanitize=thread", "-fsanitize-ignorelist=ignore", "-Wl,--wrap=arch_syscall"]
    flags += ["-D_GNU_SOURCE", "-ffreestanding", "-fPIC", f"-I{ROOT}/src", f"-I{INCLUDE}"]
    flags += [*ONLY_MARKED, "-fno-xray-link-deps"]
    project.run("clang-22", *flags, *sources, SOURCES / "races.c")
    for mode in MODES:
        options = SMALL.replace("buffers_max=2", "buffers_max=8")
        assert "ThreadSanitizer" not in project.run("./a.out", f"xray-{mode}", options).stderr
        assert any(log.calls() for log in take_logs(project))
