"""The program goes on, with the right results, whatever becomes of its recorder and whenever.

TORTURE_SEEDS=N tries N points in each phase for each fault.
"""

import os
import signal

import pytest
import torture
from harness import FLUORO
from live import sleds_of, until

# LeakSanitizer cannot run under ptrace.
pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("torture")]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torture")
    torture.build(FLUORO, folder)
    return folder


@pytest.mark.parametrize("seed", range(int(os.environ.get("TORTURE_SEEDS", "1"))))
@pytest.mark.parametrize("fault", torture.FAULTS)
@pytest.mark.parametrize("phase", torture.PHASES)
def test_the_program_goes_on(project, built, phase, fault, seed):
    # The program has to make progress while the recorder is held, which takes no clock. The bound
    # is only for a wait that times out; `./dev bench pause` holds the pause to its target.
    assert torture.torture(FLUORO, built, project.folder, phase, fault, seed) < 2e9
    if phase != "launched":
        assert project.functions("next.data")["request"]["calls"] >= 3 * 299


def test_the_sites_go_off_though_the_recorder_dies_as_it_waits_for_the_program_to_leave(
    project, built
):
    with torture.started(project.folder, built / "busy") as program:
        torture.serve_a_round(program)
        dormant = sleds_of(project, built / "busy", program.pid)
        inject = [built / "inject", "kill", "armed", "pwrite", "flock", 1]
        record = [FLUORO, "record", "--budget", "off", "-p", program.pid]
        with torture.started(project.folder, *inject, *record) as injector:
            recorder = int(torture.read_line(injector.stderr))
            torture.await_words(injector, "attached")
            torture.serve_a_round(program)
            injector.send_signal(signal.SIGUSR1)
            os.kill(recorder, signal.SIGINT)
            assert torture.await_words(injector, "injected", "missed") == "injected\n"
        until(lambda: sleds_of(project, built / "busy", program.pid) == dormant)
        torture.serve_a_round(program)
