"""Scripts in which every call has its start and end spelled out."""

import scripted

UNWOUND, UNFINISHED = 1, 2


class Script:
    """`call` and `resumed` give lines for `write`."""

    def __init__(self, project):
        self.project = project
        self.functions = {}

    def id(self, name):
        """`name@2` is a second function called `name`."""
        return self.functions.setdefault(name, len(self.functions))

    def call(self, name, start, end, *inside, argument=None, flags=0):
        lines = [f"enter {start} {self.id(name)}"]
        if argument is not None:
            lines.append(f"argument {start} {argument}")
        return "\n".join([*lines, *inside, f"exit {end} {flags}"])

    def resumed(self, name, start, end, earlier, *inside):
        return "\n".join([f"resume {start} {self.id(name)} {earlier}", *inside, f"exit {end} 0"])

    def write(self, *lines, mode="trace", waits=False, end=10**9):
        script = scripted.Script(mode, waits)
        for name, number in self.functions.items():
            script.add("function", 10 * (number + 1), name.split("@")[0])
        script.lines += lines
        script.end = end
        script.write(self.project)
