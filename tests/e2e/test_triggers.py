"""What triggers keep of a flight ring, and what is known of a call that outgrows the ring."""

import re
import signal

import pytest
from live import expect_line, go_on, recording, stop

EXACT = ["--budget", "off"]

STALLS = r"""
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static pthread_barrier_t all;
__attribute__((noipa)) void item(void) { __asm__ volatile(""); }
__attribute__((noipa)) void request(long ms, long items, int together) {
    if (together) pthread_barrier_wait(&all);
    usleep(ms * 1000);
    while (items--) item();
}
static void *serve(void *unused) { request(400, 0, 1); return unused; }
int main(int count, char **words) {
    if (count > 1) {
        puts("up"), fflush(stdout), getchar();
        request(60, 1000, 0);
        for (int i = 0; i < 1000000; i++) item();
        return puts("done"), 0;
    }
    pthread_t threads[8];
    pthread_barrier_init(&all, 0, 8);
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], 0, serve, 0);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], 0);
    request(60, 0, 0);
}
"""


def test_one_stall_of_many_threads_uses_one_place_of_keep(project):
    program = project.build(project.write("stalls.c", STALLS), "-pthread")
    said = project.record("--trigger", "request>50ms", "--keep", 2, program).stderr
    calls = project.json("slowest", "request", "-n", 20)["calls"]
    assert [call["triggered"] for call in calls] == [True] * 9
    assert re.search(r"9 triggers fired\. The slowest call took .*: fluoro slowest request\n", said)
    assert "No trigger fired" in project.record("--trigger", "item>1h", program).stderr


def test_a_trigger_keeps_its_history_while_the_recorder_is_stopped(project):
    program = project.build(project.write("stalls.c", STALLS), "-pthread")
    options = ["--trigger", "request>50ms", "--memory", "1M", *EXACT]
    with recording(project, *options, program, "wait") as recorder:
        expect_line(recorder.stdout, "up")
        stop(recorder)
        go_on(recorder)
        expect_line(recorder.stdout, "done")
        recorder.send_signal(signal.SIGCONT)
        assert recorder.wait(60) == 0
    paths, report = project.paths(), project.json("report")
    assert paths["main;request;item"] == 1000
    assert (report["lost_events"], report["recorder_waits"]) == (0, 0)
    assert abs(paths["main;item"] + report["overwritten_events"] / 2 - 1000000) <= 1


OVERFLOW = r"""
#include <unistd.h>
__attribute__((noipa)) void item(void) { __asm__ volatile(""); }
__attribute__((noipa)) void batch(long items) { while (items--) item(); }
__attribute__((noipa)) void request(long id, long batches, int hangs) {
    while (batches--) batch(1000);
    if (hangs) _exit(0);
}
int main(int count, char **words) {
    for (int i = 0; i < 20; i++) request(i, 1, 0);
    request(777, 1000, count > 1);
}
"""


@pytest.mark.parametrize("ending", [[], ["never"]])
@pytest.mark.parametrize("options", [[], ["--min-time", "1ns"]])
def test_a_call_that_overflows_the_ring_keeps_its_argument(project, ending, options):
    program = project.build(project.write("overflow.c", OVERFLOW))
    kept = ["--arg", "request", "--capture", "request@id", *options]
    project.record("--mode", "flight", "--memory", "256K", *EXACT, *kept, program, *ending)
    (call,) = project.json("slowest", "request")["calls"]
    assert (call["argument"], call["values"]) == (777, {"id": 777})
    assert 0 < call["unseen_ns"] <= call["duration_ns"] - call["self_ns"]
    assert "in request" not in project.fluoro("slowest", "request").stdout


def test_a_short_call_has_history_wherever_it_falls_in_a_buffer(project):
    # Its thread's first buffer is full after some 245 calls.
    source = """
        #include <stdlib.h>
        __attribute__((noipa)) void item(long id) { __asm__ volatile(""); }
        __attribute__((noipa)) void other(void) { __asm__ volatile(""); }
        int main(int count, char **words) {
            for (int i = atoi(words[1]); i--;) other();
            item(7);
            for (int i = 0; i < 100000; i++) item(0);
        }"""
    program = project.build(project.write("short.c", source))
    options = ["--trigger-if", "item@id == 7", "--memory", "256K", *EXACT]
    project.record(*options, program, 260)
    assert project.functions()["other"]["calls"] == 260
