// The call tree upside down: every function is a root, and a node's children are its callers.
#pragma once

#include "analysis/profile/profile.h"

// A node's numbers are those of its root's function, for the calls that came by that chain of
// callers. Totals count recursive calls once. Nodes are in preorder, by falling self time.
struct bottom_up {
    struct profile_node *nodes;
    size_t node_count;
    // The whole can be quadratic in the depth of the stacks. Where it would be too large, this is
    // the number of levels that were built; otherwise 0.
    uint32_t cut_at;
};

// `levels` bounds the length of the chains. With 0, only the size of the result does.
struct bottom_up bottom_up_build(const struct profile *profile, uint32_t levels);
void bottom_up_free(struct bottom_up *tree);
