// Writes recordings as flat Parquet tables: a folder for each table, and in it one file for each
// export. docs/fleet.md lists the columns.
//
// A folder can be exported to again and again. It remembers which recordings its files hold, and
// those are left out, so that no query counts one twice. An export's files appear when all are
// complete. Memory is that of one recording's profile, and of a row group for each table.
#pragma once

#include "analysis/profile/profile.h"

struct tables;

struct tables *tables_new(const char *folder, const struct profile_options *options);
// Removes what was written, unless it was committed.
void tables_free(struct tables **address);
// Every recording is shown here before any is added, since each key of a label is a column.
bool tables_survey(struct tables *tables, const struct trace *trace, struct error *err);
bool tables_add(struct tables *tables, struct trace *trace, struct error *err);

struct tables_outcome {
    size_t added, repeated, incomplete; // recordings
};

bool tables_commit(struct tables *tables, struct tables_outcome *outcome, struct error *err);
