// fluoro report --waits: the locks that cost most time, and then the other waits.
#pragma once

#include "analysis/walk/selection.h"
#include "cli/text/sheet.h"

// `limit` applies to the locks and to the other waits, each; 0 is all.
bool report_waits(struct trace *trace, const struct selection *selection, enum output_format format,
                  uint64_t limit, struct error *err);
