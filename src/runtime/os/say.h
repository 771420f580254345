// Output that cannot hurt the program. Lock held.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Each writes one line on stderr. Formats know %s, %.*s and %lu. Control characters become '?'.
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
// The same, for what is not XRay's business.
__attribute__((format(printf, 1, 2))) void say_as_fluoro(const char *format, ...);
// Keeps quiet if it has said the same before, as when a program initialises in a loop.
__attribute__((format(printf, 1, 2))) void say_once(const char *format, ...);
// Describes what sys() returned.
const char *say_error(long result);

// Writes everything, and returns 0 or -errno. Raises neither SIGPIPE nor SIGXFSZ.
long write_quietly(long fd, const void *bytes, size_t size, size_t *written);
