// The tables' columns, and the rows that a recording gives them.
#pragma once

#include "analysis/profile/profile.h"
#include "base/memory.h"
#include "export/parquet/file.h"

enum table_name {
    TABLE_RECORDINGS,
    TABLE_FUNCTIONS,
    TABLE_STACKS,
    TABLE_HISTOGRAMS,
    TABLE_CALLS,
    TABLE_COUNT,
};

struct label_keys {
    VECTOR(char *);
};

// One recording on its way into one table.
struct rows {
    struct parquet *file;
    const struct label_keys *keys;
    const struct profile *profile;
    const struct selection *selection;
    const char *id;
    bool begun; // it has a row there
};

const char *table_folder(enum table_name table);
void rows_add_columns(struct parquet *file, enum table_name table, const struct label_keys *keys);
bool rows_write(struct rows *rows, enum table_name table, struct error *err);
