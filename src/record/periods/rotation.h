// --every: ends the file of one period and begins the next, while the program runs on.
//
// The program takes no part (see the epochs of collect/collector.h). A period whose file cannot be
// written is lost alone: it is counted, and the next file that is written says so. A trigger ends
// the period early, so that its history is on disk at once, up to --keep times a period.
#pragma once

#include "record/periods/folder.h"
#include "record/periods/on_close.h"
#include "trace/writer.h"

struct recorder;

// Zero until rotation_begin.
struct rotation {
    struct periods folder; // unused if the periods go to a viewer
    struct period_file file;
    struct on_close on_close;
    uint64_t due;       // the end of this period, by the monotonic clock
    uint64_t triggered; // when the first trigger of this file was seen, or 0
    size_t early_ends;  // in this period
    uint64_t lost;      // periods since the last that was written
    struct error loss;  // what became of the latest of those
};

// Checks the folder, so that a mistake is found before the program is touched.
bool rotation_prepare(struct recorder *recorder, const char *command, struct error *err);
// Opens the first period's file as the recorder's output.
void rotation_begin(struct recorder *recorder);
// Ends the period if it is time to.
void rotation_poll(struct recorder *recorder);
// For the last period, after its writer has finished. `err` holds that writer's failure, if any.
bool rotation_conclude(struct recorder *recorder, struct error *err);
// Adds the periods that were lost to the account of the present one.
void rotation_write_losses(const struct rotation *rotation, struct trace_writer *writer);
void rotation_free(struct rotation *rotation);
