// What the conversions of logs and of profiles share: the recording that they write, and its table
// of functions, which gets a row when the file first mentions an id.
#pragma once

#include "format/counter.h"
#include "trace/source.h"
#include "trace/writer.h"
#include "xray/files/log.h"
#include "xray/files/map.h"

struct xray_use {
    int32_t id;
    uint32_t object;
    unsigned kinds; // bit N is set if it has a record of enum xray_kind N
};

struct xray_import {
    // The XRay file. A conversion sets its version, frequency and duration, and adds its warnings.
    struct trace *file;
    struct xray_map map;
    struct xray_log *log; // NULL for a profile
    int fd;               // of the recording
    struct trace_writer *writer;
    size_t object_count;
    struct index rows;            // from a function's id to its row
    VECTOR(struct xray_use) uses; // for each row
};

// The conversions. Each begins the recording, and leaves it to the caller to finish.
bool xray_import_log(struct xray_import *import, struct error *err);
bool xray_import_profile(struct xray_import *import, struct error *err);

// Starts the writer, whose ticks are nanoseconds.
void xray_import_begin(struct xray_import *import, enum trace_mode mode, uint64_t started_unix_ns);
// The row of a function that the file has a record of.
uint32_t xray_import_function(struct xray_import *import, int32_t id, enum xray_kind kind);
// Adds a process, named after the program, and returns its row.
uint32_t xray_import_process(struct xray_import *import, uint32_t pid);
// Converts the file's ticks. It rounds down, and stops at a time that sums cannot overflow from.
uint64_t xray_import_ns(const struct xray_import *import, uint64_t ticks);

// Warns if functions lack names, or if the maps cannot be those of the program that ran.
void xray_import_check_names(const struct xray_import *import);
void xray_import_free(struct xray_import *import);
