// A function's self time as an undisturbed machine would have measured it.
//
// Preemption and interrupts only add time, and they hit few of a short function's calls. So the
// slowest calls in its histogram are counted as average ones. Long or rare calls give no such
// handle, and are as uncertain as the machine was busy.
#pragma once

#include "analysis/profile/profile.h"

// All in nanoseconds.
struct steady {
    double measured;  // self time, less what is known to have gone to preemption
    double self;      // the same without the slowest calls' excess
    double error;     // how far `self` may be off on any machine
    double exposed;   // the part of `self` in which disturbances cannot be seen
    double hidden;    // the longest disturbance that one of the remaining calls could hide
    double misplaced; // excess that was put down to the callees, and may be its own
    double overdrawn; // excess that was taken from `self`, and may be the callees'
};

// The fraction of the calls that took far longer than the median one. At most a half.
double steady_outliers(const struct profile_function *function);
// Sets aside the slowest `fraction` of the calls. To compare two recordings, give both the same.
struct steady steady_estimate(const struct profile_function *function, double fraction);
