// The statistics of each function's calls: llvm-xray's `account`.
#pragma once

#include "xray/statistics/durations.h"
#include "xray/statistics/walk.h"

struct xray_account_row {
    int32_t function;
    struct xray_stats stats;
};

struct xray_account {
    struct xray_account_row *rows; // for functions with a finished call, as llvm-xray lists them
    size_t count;
};

// With `recursive_only`, a call counts if its function has been on the stack twice since its
// outermost open call began.
bool xray_account_build(struct xray_account *account, const struct xray_walk *walk,
                        bool recursive_only, struct error *err);
void xray_account_free(struct xray_account *account);
