// Copies of the seccomp filters that the program has installed through libc. sys() runs them on
// each of the runtime's system calls, and does not make one that they forbid.
//
// A thread answers to the filters that it installed, to those installed for all threads, and to all
// that existed at its first system call from the runtime, since it may have inherited any of them.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

typedef uint64_t filter_set;

// Copies a program, which must be readable; NULL stands for strict mode. Needs no lock, and makes
// no system call. With no room left, returns a filter that forbids everything.
filter_set filters_copy(const struct sock_fprog *program);
// Puts a copy in force for the calling thread, or for all. Returns what filters_retract() needs if
// the kernel then refuses the filter.
struct filter_change {
    filter_set own, inherited, everywhere;
} filters_enforce(filter_set filter, bool all_threads);
void filters_retract(struct filter_change change);

// Whether the calling thread's filters, and `extra`, let this call through.
bool filters_allow(filter_set extra, long number, const long arguments[6]);
#define FILTERS_ALLOW(extra, number, ...) filters_allow(extra, number, (const long[6]){__VA_ARGS__})
// Whether these filters at worst make this call fail.
bool filters_spare(filter_set filters, long number, const long arguments[6]);
