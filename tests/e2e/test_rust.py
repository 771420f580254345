"""`fluoro cc rustc`, alone and under Cargo."""

import pytest
from harness import FLUORO

LEAF = "#[inline(never)] pub fn leaf(x: u64) -> u64 { std::hint::black_box(x) * 2 }\n"
MAIN = 'fn main() { let mut sum = 0; for i in 0..10 { sum += leaf(i) } println!("{sum}") }\n'


def test_rustc(project):
    project.write("app.rs", LEAF + MAIN)
    assert project.fluoro("cc", "rustc", "-O", "-g", "app.rs").stderr == ""
    assert project.run("./app").stdout == "90\n"
    assert project.record("--quiet", "./app").stdout == "90\n"
    leaf = project.functions()["app::leaf"]
    assert (leaf["calls"], leaf["file"].endswith("app.rs")) == (10, True)
    assert [n for path, n in project.paths().items() if path.endswith("app::main;app::leaf")] == [
        10
    ]


def test_a_function_that_begins_with_a_loop(project):
    drain = "#[inline(never)] fn drain() { while LEFT.fetch_sub(1, Relaxed) > 1 {} }"
    project.write(
        "app.rs",
        "use std::sync::atomic::{AtomicU64, Ordering::Relaxed};\n"
        f"static LEFT: AtomicU64 = AtomicU64::new(0);\n{drain}\n"
        "fn main() { for _ in 0..10 { LEFT.store(50, Relaxed); drain() } }\n",
    )
    project.fluoro("cc", "rustc", "-O", "app.rs")
    project.record("--quiet", "./app")
    assert project.functions()["app::drain"]["calls"] == 10


def test_a_rust_library_in_a_c_program(project):
    entry = '#[no_mangle] pub extern "C" fn entry() -> u64 { leaf(1) + leaf(2) }'
    project.write("part.rs", LEAF + entry)
    project.fluoro("cc", "rustc", "-O", "--crate-type=cdylib", "part.rs")
    source = project.write("a.c", "long entry(void); int main(void) { return entry() != 6; }")
    project.build(source, "./libpart.so")
    project.record("--quiet", "./program")
    assert project.paths()["main;entry;part::leaf"] == 2


@pytest.mark.unsanitized
def test_cargo(project):
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    dependency = '[dependencies]\npart = { path = "part" }\n'
    project.write("Cargo.toml", package.format("app") + dependency)
    project.write("build.rs", "fn main() {}\n")
    project.write("src/main.rs", "use part::leaf;\n" + MAIN)
    project.write("part/Cargo.toml", package.format("part"))
    project.write("part/src/lib.rs", LEAF)
    wrapper = {"RUSTC_WRAPPER": str(FLUORO.with_name("fluoro-cc"))}
    project.run("cargo", "build", "--offline", "--release", "--target-dir", "traced", env=wrapper)
    assert project.record("--quiet", "traced/release/app").stdout == "90\n"
    assert project.functions()["part::leaf"]["calls"] == 10


def test_rustc_accepts_what_it_accepted_before(project):
    project.write("app.rs", "#![feature(never_type)]\nfn main() {}\n")
    plain = project.run("rustc", "app.rs", status=None)
    project.fluoro("cc", "rustc", "app.rs", status=plain.returncode)
    assert project.fluoro("cc", "rustc", "-vV").stdout == project.run("rustc", "-vV").stdout


def test_an_unsupported_target_is_explained(project):
    done = project.fluoro("cc", "rustc", "--target", "wasm32-wasip1", "app.rs", status=2)
    assert "x86_64-unknown-linux-gnu" in done.stderr
