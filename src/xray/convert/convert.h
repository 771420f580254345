// Opens XRay's basic, FDR, YAML and profile files as recordings.
//
// A log has no places from which a thread's stack can be known, and its threads are interleaved.
// So the file is converted into a recording in a scratch file, a few bytes for each event, and that
// is what the caller reads.
#pragma once

#include "xray/files/log.h"

// Takes over `fd`, a regular file for which xray_format_of gives a format. `executables` are the
// program and its libraries. With `check_names`, the result warns of functions that have no name.
// Returns NULL on failure.
struct trace *xray_convert(int fd, const char *path, const char *const *executables,
                           size_t executable_count, bool check_names, struct error *err);
