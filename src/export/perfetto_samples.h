// The samples of a timeline, as Perfetto's own: it draws them on each thread, and a flame graph of
// those in any range.
#pragma once

#include "export/export.h"

// Writes whole packets of `sequence` to the job's file.
bool perfetto_write_samples(struct export_job *job, uint32_t sequence, struct error *err);
