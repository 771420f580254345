// The checks behind `fluoro doctor`. Each prints its findings as it goes.
#pragma once

#include "base/error.h"

enum finding {
    FINDING_OK,
    FINDING_LIMIT,   // recording works, but some feature or detail is missing
    FINDING_PROBLEM, // recording does not work
};

struct checkup {
    unsigned limits, problems;
};

// `fix` is NULL when all is well.
__attribute__((format(printf, 5, 6))) void checkup_report(struct checkup *checkup,
                                                          enum finding finding, const char *subject,
                                                          const char *fix, const char *format, ...);

// Reports an answer of record/control/obstacles.h as a problem, and frees it. Returns whether there
// was one.
bool checkup_obstacle(struct checkup *checkup, const char *subject, char *obstacle);

void check_compilers(struct checkup *checkup);
void check_host(struct checkup *checkup);
// Fails only if `name` cannot be found.
bool check_program(struct checkup *checkup, const char *name, struct error *err);
