"""Generates a C program whose functions have random signatures, and the values that it passes."""

import random
import struct

INTEGERS = {
    "signed char": (-(2**7), 2**7 - 1),
    "unsigned char": (0, 2**8 - 1),
    "short": (-(2**15), 2**15 - 1),
    "unsigned short": (0, 2**16 - 1),
    "int": (-(2**31), 2**31 - 1),
    "unsigned": (0, 2**32 - 1),
    "long": (-(2**63) + 1, 2**63 - 1),
    "unsigned long": (0, 2**64 - 1),
}
ENUMERATORS = {"LOW": -3, "MIDDLE": 0, "HIGH": 70000}
SCALARS = [*INTEGERS, "float", "double", "_Bool", "enum level", "const char *"]
FORMATS = {"float": "%.9g", "double": "%.17g", "const char *": "%s"}


class Program:
    """`source` prints each parameter and result as FUNCTION NAME VALUE, a scalar to a line."""

    def __init__(self, seed, functions=12):
        self.random = random.Random(seed)
        self.structs = {
            f"struct s{i}": [self.random.choice(SCALARS) for _ in range(self.random.randint(1, 4))]
            for i in range(8)
        }
        self.expressions = {}  # by function: its scalars' paths and their types
        lines = ["#include <stdio.h>", "enum level {"]
        lines += [f"{name} = {value}," for name, value in ENUMERATORS.items()] + ["};"]
        for name, members in self.structs.items():
            lines.append(name + " {" + "".join(f"{t} m{i};" for i, t in enumerate(members)) + "};")
        calls = [self.add_function(lines, f"f{i}") for i in range(functions)]
        self.source = "\n".join([*lines, "int main(void) {", *calls, "}"]) + "\n"

    def literal(self, kind):
        if kind in self.structs:
            return f"({kind}){{" + ", ".join(map(self.literal, self.structs[kind])) + "}"
        if kind in INTEGERS:
            low, high = INTEGERS[kind]
            value = self.random.choice([low, high, self.random.randint(low, high)])
            return f"{value}{'u' if kind.startswith('unsigned') else ''}l"
        if kind in ("float", "double"):
            return repr(self.random.uniform(-1, 1) * 10 ** self.random.randint(-9, 9))
        if kind == "const char *":
            return f'"key:{self.random.randrange(10**6)}"'
        return self.random.choice(list(ENUMERATORS) if kind == "enum level" else "01")

    def scalars(self, name, kind):
        if kind not in self.structs:
            return {name: kind}
        return {f"{name}.m{i}": member for i, member in enumerate(self.structs[kind])}

    @staticmethod
    def prints(function, scalars):
        for path, kind in scalars.items():
            unsigned = kind.startswith("unsigned")
            value = path.replace("return", "result")
            value = value if kind in FORMATS else f"({'unsigned ' * unsigned}long){value}"
            form = FORMATS.get(kind, "%lu" if unsigned else "%ld")
            yield f'printf("{function} {path} {form}\\n", {value});'

    def add_function(self, lines, name):
        kinds = SCALARS + list(self.structs)[: self.random.choice([0, 8])]
        parameters, scalars = [], {}
        for i in range(self.random.randint(1, 16)):
            kind = self.random.choice(kinds)
            more = scalars | self.scalars(f"p{i}", kind)
            if len(more) <= 32 and list(more.values()).count("const char *") <= 8:
                parameters.append((f"p{i}", kind))
                scalars = more
        result = self.random.choice(kinds)
        results = self.scalars("return", result)
        self.expressions[name] = scalars | results
        declared = ", ".join(f"{kind} {parameter}" for parameter, kind in parameters)
        lines += [f"__attribute__((noinline)) {result} {name}({declared}) {{"]
        lines += [*self.prints(name, scalars), f"return {self.literal(result)};", "}"]
        # Through a pointer, so that the compiler cannot call a clone.
        arguments = ", ".join(self.literal(kind) for _, kind in parameters)
        call = f"{{ __typeof__({name}) *volatile f = {name}; {result} result = f({arguments});"
        return "\n".join([call, *self.prints(name, results), "}"])

    def printed(self, output):
        """What the program printed, as --format json should give it: {function: {path: value}}."""
        values = {name: {} for name in self.expressions}
        for line in output.splitlines():
            name, path, text = line.split(" ", 2)
            values[name][path] = comparable(self.expressions[name][path], text)
        return values


def comparable(kind, value):
    """One form for a value, whether it was printed or captured."""
    if kind == "float":
        return struct.pack("f", float(value))
    if kind == "enum level":
        return ENUMERATORS[value] if value in ENUMERATORS else int(value)
    return float(value) if kind == "double" else value if kind == "const char *" else int(value)
