// The last step of a profile: a row for each function of the finished tree.
#pragma once

#include "analysis/profile/profile.h"
#include "base/map.h"

struct function_table_options {
    const struct map *histograms; // see gather.h
    bool histograms_unselected;   // they may hold calls that the tree no longer does
    bool add_muted;               // muted functions get a row even with no calls
    const struct gather_job *job;
    bool add_counts; // calls that were only counted are added to the rows
};

void function_table_build(struct profile *profile, const struct function_table_options *options);
