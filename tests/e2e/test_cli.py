"""What all commands share: options, help, statuses, terminals, manual pages and completions."""

import contextlib
import os
import pty
import re
import subprocess

import pytest
from harness import FLUORO
from scripted import Call, Script


def commands(project):
    listing = project.fluoro("--help").stdout.split("Commands:")[1].split("Examples:")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def wide(project):
    Script().thread(100, "main", *[Call(f"f{i}", i) for i in range(3000)]).write(project)


def test_every_command_has_help_with_examples(project):
    assert re.fullmatch(r"fluoro \d+\.\d+\.\d+\n", project.fluoro("--version").stdout)
    assert "Usage" in project.fluoro(status=2).stderr
    assert {"report", "tree", "diff"} <= set(commands(project))
    for command in commands(project):
        text = project.fluoro(command, "--help").stdout
        assert text == project.fluoro("help", command).stdout
        assert text.startswith(f"Usage: fluoro {command}")
        assert "Examples:" in text


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("reprot", "did you mean 'report'?"),
        ("help tre", "did you mean 'tree'?"),
        ("report --fromat=json", "did you mean --format?"),
        ("report -sort calls", "did you mean --sort?"),
        ("report --format xml", "choose text, json or csv"),
        ("report --limit", "needs a value"),
        ("report --limit -1", "not a whole number"),
        ("report --raw=yes", "takes no value"),
        ("report --from 5", "needs a unit"),
        ("report --from 99999999999h", "too large"),
        ("report --from 2s --to 1s", "must come after"),
        ("report --since soon", "not a time"),
        ("diff a", "two recordings"),
        ("merge a", "output file"),
    ],
)
def test_bad_usage_names_the_fix(project, line, advice):
    done = project.fluoro(*line.split(), status=2)
    assert advice in done.stderr
    assert not done.stdout


def test_inputs_are_found(project):
    assert "fluoro record" in project.fluoro("report", status=1).stderr
    Script().thread(100, "main", Call("step", 5)).write(project, "./-odd")
    assert "step" in project.fluoro("report", "--", "-odd").stdout
    assert "step" in project.run("sh", "-c", 'cat ./-odd | "$0" report -', FLUORO).stdout


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(project):
    wide(project)
    done = project.run("bash", "-o", "pipefail", "-c", '"$0" report | head -1', FLUORO)
    assert not done.stderr
    for command in ["report", "--version"]:
        done = project.run("sh", "-c", f'"$0" {command} >/dev/full', FLUORO, status=1)
        assert "No space left" in done.stderr


def on_terminal(project, *arguments, **env):
    reader, writer = pty.openpty()
    output = b""
    command, env = [FLUORO, *arguments], {"TERM": "xterm", **env}
    with subprocess.Popen(command, cwd=project.folder, stdout=writer, env=env):
        os.close(writer)
        with contextlib.suppress(OSError):
            while chunk := os.read(reader, 1 << 16):
                output += chunk
    os.close(reader)
    return output.decode()


def test_a_terminal_gets_colour_and_a_screenful(project):
    wide(project)
    text = on_terminal(project, "report")
    assert "\x1b[" in text
    assert "2,970 more; --limit 0" in text
    assert "\x1b[" not in on_terminal(project, "report", NO_COLOR="1")
    piped = project.fluoro("report").stdout
    assert "\x1b[" not in piped
    assert piped.count("program.c") == 3000


def test_manual_pages_render_cleanly(project):
    project.fluoro("--generate", "man", "man1")
    names = {"fluoro.1", *(f"fluoro-{command}.1" for command in commands(project))}
    assert {path.name for path in (project.folder / "man1").iterdir()} == names
    for name in names:
        done = project.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", f"man1/{name}")
        assert not done.stderr
        assert ("--per-thread" in done.stdout) >= (name == "fluoro-report.1")


# Each prints what its shell makes of the last word of a command line.
COMPLETE = {
    "bash": r"""
        source ./script
        read -ra COMP_WORDS <<<"$0"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _fluoro
        echo "${COMPREPLY[@]}"
    """,
    "fish": "source ./script; complete -C $argv[1]",
    "zsh": r"""
        zmodload zsh/zpty
        zpty z zsh -f
        zpty -w z 'autoload compinit; compinit -uD; source ./script'
        zpty -w z 'fluoro() { print "word$((1 + 1))" $@[-1] "end$((1 + 1))" }'
        zpty -w z "$0"$'\t'
        zpty -r z line '*end2*'
        print ${${line##*word2}%end2*}
    """,
}


@pytest.mark.parametrize("shell", COMPLETE)
def test_shells_complete_commands_options_and_values(project, shell):
    project.write("script", project.fluoro("--generate", shell).stdout)
    for line, word in [
        ("fluoro repo", "report"),
        ("fluoro tree --bot", "--bottom-up"),
        ("fluoro report --sort med", "median"),
        ("fluoro xray acc", "account"),
        ("fluoro merge -o scr", "script"),
    ]:
        done = project.run(
            shell, "-c", COMPLETE[shell], line, env={"HOME": str(project.folder)}, timeout=20
        )
        assert done.stdout.split()[0] == word
