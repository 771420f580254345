// How the processes of a recording ended. Nothing here is a guess: where the recorder could not
// learn the signal or the thread, the answer says so.
#pragma once

#include "trace/reader.h"

// "SIGSEGV", or "SIGRT" for one with no name.
struct signal_name {
    char text[16];
};
struct signal_name signal_name(int number);

// Whether it was killed by a signal that tells of a fault of its own, or may have been.
bool ending_is_abnormal(const struct trace_process *process);
// The process whose end says most about the run: the first that ended abnormally, or else the last
// program that the first process ran. TRACE_NONE if there is no process.
uint32_t ending_process(const struct trace *trace);
// The thread that took the signal of which `process` died. TRACE_NONE if that is not known, or if
// the thread is not in the recording.
uint32_t ending_thread(const struct trace *trace, uint32_t process);
// As in "process 12 (app) was killed by signal 11 (SIGSEGV) in thread 14 (worker)". NULL if it was
// still running, or nothing is known. The caller frees it, and escapes it for its medium.
char *ending_describe(const struct trace *trace, uint32_t process);
