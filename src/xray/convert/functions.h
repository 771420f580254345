// The function table of a trace that is made from an XRay file. Private to src/trace/xray.
#pragma once

#include "xray/files/log.h"
#include "xray/files/map.h"

struct xray_use {
    int32_t id;
    unsigned kinds; // bit N is set if it has a record of enum xray_kind N
};

struct xray_functions {
    struct trace *trace;
    struct xray_map *map;         // or NULL
    const struct xray_log *log;   // or NULL
    struct map rows;              // function id -> 1 + its row in the trace
    VECTOR(struct xray_use) uses; // for each row
};

// Opens the maps of `options`, and adds their objects to the trace.
bool xray_functions_open(struct xray_functions *functions, struct trace *trace,
                         const struct trace_open_options *options, struct error *err);
void xray_functions_free(struct xray_functions *functions);

// The row of a function that the file has a record of; it is added at first sight.
uint32_t xray_functions_row(struct xray_functions *functions, int32_t id, enum xray_kind kind);

// The name for the file's processes.
const char *xray_functions_program(const struct xray_functions *functions);

// Warns if functions lack names, or if the maps cannot be those of the program that ran.
void xray_functions_check(const struct xray_functions *functions);
