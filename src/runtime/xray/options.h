// The options of the four XRAY_*OPTIONS variables, and their parser. It touches nothing but its
// arguments, and never fails: what is wrong goes to the host, and the default stands.
#pragma once

#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime/os/key_values.h"

enum option_group { GROUP_GENERAL, GROUP_BASIC, GROUP_FDR, GROUP_PROFILING, GROUPS };
enum option_type { TYPE_FLAG, TYPE_NUMBER, TYPE_POSITIVE, TYPE_PAGE, TYPE_MODE, TYPE_PREFIX };

#define DEFAULT_PREFIX "xray-log."

// Group, name, key, type, default, meaning.
#define XRAY_OPTIONS(X)                                                                            \
    X(GENERAL, PATCH_PREMAIN, patch_premain, FLAG, 0, "patch at start-up and as libraries load")   \
    X(GENERAL, MODE, xray_mode, MODE, 0, "start xray-basic, xray-fdr or xray-profiling")           \
    X(GENERAL, PREFIX, xray_logfile_base, PREFIX, 0, "the start of a log's path")                  \
    X(GENERAL, PAGE_SIZE, xray_page_size_override, PAGE, 0, "unused: the kernel's size is right")  \
    X(GENERAL, OLD_BASIC, xray_naive_log, FLAG, 0, "old spelling of xray_mode=xray-basic")         \
    X(GENERAL, OLD_FDR, xray_fdr_log, FLAG, 0, "old spelling of xray_mode=xray-fdr")               \
    X(GENERAL, OLD_BASIC_THRESHOLD, xray_naive_log_func_duration_threshold_us, NUMBER, 5,          \
      "used if XRAY_BASIC_OPTIONS is empty")                                                       \
    X(GENERAL, OLD_BASIC_DEPTH, xray_naive_log_max_stack_depth, NUMBER, 64, "likewise")            \
    X(GENERAL, OLD_BASIC_RECORDS, xray_naive_log_thread_buffer_size, POSITIVE, 4096, "likewise")   \
    X(GENERAL, OLD_FDR_THRESHOLD, xray_fdr_log_func_duration_threshold_us, NUMBER, 5,              \
      "used if XRAY_FDR_OPTIONS is empty")                                                         \
    X(GENERAL, OLD_FDR_GRACE, xray_fdr_log_grace_period_ms, NUMBER, 100, "unused: nothing sleeps") \
    X(GENERAL, OLD_FDR_GRACE_US, xray_fdr_log_grace_period_us, NUMBER, 0, "likewise")              \
    X(GENERAL, VERBOSITY, verbosity, NUMBER, 0, "above 0, name each log and each ignored key")     \
    X(GENERAL, HELP, help, FLAG, 0, "print this list")                                             \
    X(BASIC, BASIC_THRESHOLD, func_duration_threshold_us, NUMBER, 5, "leave out shorter calls")    \
    X(BASIC, BASIC_DEPTH, max_stack_depth, NUMBER, 64, "leave out deeper calls")                   \
    X(BASIC, BASIC_RECORDS, thread_buffer_size, POSITIVE, 4096, "a thread's records per write")    \
    X(FDR, FDR_THRESHOLD, func_duration_threshold_us, NUMBER, 5, "leave out shorter calls")        \
    X(FDR, FDR_GRACE, grace_period_ms, NUMBER, 100, "unused: nothing sleeps")                      \
    X(FDR, FDR_BUFFER_SIZE, buffer_size, NUMBER, 16384, "bytes in a buffer")                       \
    X(FDR, FDR_BUFFERS, buffer_max, NUMBER, 100, "buffers in the process")                         \
    X(FDR, FDR_NO_FILE, no_file_flush, FLAG, 0, "a flush writes no file")                          \
    X(PROFILING, PROFILE_BUFFER_SIZE, per_thread_allocator_max, POSITIVE, 16384,                   \
      "bytes in a buffer; if this is set, a thread takes four at most")                            \
    X(PROFILING, PROFILE_BUFFERS, buffers_max, POSITIVE, 65536, "buffers in the process")          \
    X(PROFILING, PROFILE_SIZE, global_allocator_max, POSITIVE, 1 << 30, "bytes in the profile")    \
    X(PROFILING, PROFILE_PATH_SIZE, stack_allocator_max, POSITIVE, 2 << 20,                        \
      "bytes in one call path, at four a frame")                                                   \
    X(PROFILING, PROFILE_GRACE, grace_period_ms, NUMBER, 1, "unused: nothing sleeps")              \
    X(PROFILING, PROFILE_NO_FILE, no_flush, FLAG, 0, "a flush writes no file")

#define OPTION_NAME(group, name, key, type, fallback, meaning) OPTION_##name,
enum option { XRAY_OPTIONS(OPTION_NAME) OPTIONS };
#undef OPTION_NAME

struct option_row {
    enum option_group group;
    enum option_type type;
    const char *key, *meaning;
    uint64_t fallback;
};

extern const struct option_row option_rows[OPTIONS];
// By group, which is also the value of OPTION_MODE. The first is empty.
extern const char *const mode_names[GROUPS];

struct options {
    uint64_t values[OPTIONS]; // none is above INT64_MAX
    bool given[OPTIONS];
    char prefix[PATH_MAX - NAME_MAX];
};

struct options_host {
    // `row` is NULL if the item is no key=value at all.
    void (*bad)(const struct option_row *row, struct slice text);
    void (*unknown)(struct slice key);
    void (*include)(struct slice path, bool required);
};

void options_reset(struct options *options, enum option_group group);
// Reads up to a NUL or `size` bytes, whichever comes first.
void options_parse(struct options *options, enum option_group group, const char *text, size_t size,
                   const struct options_host *host);
