// The samples that go into a timeline: each with its time, its thread and its stack, as far as the
// job's selection keeps them.
#pragma once

#include "analysis/profile/sample_tree.h"
#include "export/export.h"

// Fills `samples`, which starts from zero: its moments, and the nodes that those refer to. It stays
// empty if the recording has too few, or if only long calls are wanted.
bool export_moments(struct export_job *job, struct sample_tree *samples, struct error *err);
