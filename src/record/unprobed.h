// Holds the samples against the probes. A function that has sleds and was chosen, in which a sample
// was taken, must have made at least one traced call. If it made none, its code ran unpatched, as
// after the program has mapped its own code afresh, and its calls go into the recording as missing.
#pragma once

#include "collect/catalog.h"
#include "record/control/choice.h"

// Only for a program that was traced from its start, and of which no call was filtered or lost.
void unprobed_write(const struct catalog *catalog, struct choice *choice,
                    struct trace_writer *writer);
