// How an amount varies from run to run, and how sure that makes the difference of two means.
//
// A run has a weight, which is the work that it stands for. The mean is the sum of the amounts over
// the sum of the weights, so a short period counts for little. With equal weights, all is as in
// Welch's t-test.
#pragma once

#include <stddef.h>

// The runs of one side. Zero is empty, here and below.
struct runs {
    size_t count;
    double weight, squared_weights;
};

// One amount over those runs. A run in which it is 0 need not be added.
struct spread {
    double sum, squares, by_weight;
};

static inline void runs_add(struct runs *runs, double weight)
{
    runs->count++;
    runs->weight += weight;
    runs->squared_weights += weight * weight;
}

static inline void spread_add(struct spread *spread, double amount, double weight)
{
    spread->sum += amount;
    spread->squares += amount * amount;
    spread->by_weight += amount * weight;
}

// Half the width of the interval around the difference of the two sides' means. The true difference
// lies outside it with probability `risk`. One side at least must have several runs; a side with
// one is taken to vary as the other does.
double spread_margin(const struct runs runs[2], const struct spread spreads[2], double risk);
// The value that Student's t exceeds in size with probability `risk`.
double student_limit(unsigned degrees, double risk);
