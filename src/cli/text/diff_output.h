// Writes a diff on standard output: as text, or as a sheet.
#pragma once

#include "analysis/compare/diff.h"
#include "base/units.h"
#include "cli/text/sheet.h"

struct diff_layout {
    uint64_t limit; // of rows; 0 for none
    bool all;       // text shows unchanged rows too
    bool full_names;
};

void diff_print_text(const struct diff *diff, const struct diff_layout *layout);
void diff_write_sheet(const struct diff *diff, enum output_format format,
                      const struct diff_layout *layout, bool failed);

// The text's opening lines: the verdict on the whole program, and what it rests on.
void diff_print_verdict(FILE *out, const struct diff *diff);
// "+12.5%", or "-" where a row has no growth.
struct number_text diff_format_growth(const struct diff_row *row);

// Shortened for a sentence, and not escaped. The caller frees it.
char *diff_row_name(const struct diff *diff, const struct diff_row *row);

static inline const char *diff_side_name(enum diff_side side)
{
    return side == DIFF_BEFORE ? "before" : "after";
}
