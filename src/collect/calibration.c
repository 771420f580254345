#include "collect/calibration.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/paths.h"

// For what a loop of one call does not show: cache misses, wrong branches and tail calls.
static const double COLD_FACTOR = 1.25;

// Its output has a line for each point of the curve.
static void read_points(FILE *output, struct trace_calibration *calibration)
{
    char line[256];
    while (calibration->count < TRACE_MAX_COSTS && fgets(line, sizeof line, output)) {
        struct trace_cost *point = &calibration->points[calibration->count++];
        char *at = line;
        point->measured_ns = strtod(at, &at);
        point->inside_ns = strtod(at, &at);
        point->outside_ns = strtod(at, &at);
    }
}

bool calibration_measure(const struct arena_config *config, unsigned effort_ms,
                         struct trace_calibration *calibration, struct error *err)
{
    *calibration = (struct trace_calibration){0};
    SCOPED(free_pointer) char *program = support_path("lib/fluoro/calibrate", err);
    int ends[2];
    if (!program || (pipe2(ends, O_CLOEXEC) != 0 && !error_errno(err, "cannot run %s", program)))
        return false;
    SCOPED(free_pointer)
    char *settings =
        xasprintf("%" PRIu32 " %" PRIu32 " %" PRIu64 " %d %u", config->mode, config->clock,
                  config->ticks_per_second, config->min_ticks != 0, effort_ms);
    char *const command[] = {program, settings, NULL}, *const environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t pid;
    int status = posix_spawn(&pid, program, &actions, NULL, command, environment);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    if (output) {
        read_points(output, calibration);
        fclose(output);
    }
    if (status == 0 && waitpid(pid, &status, 0) == pid && status == 0 && calibration->count)
        return true;
    calibration->count = 0;
    return error_set(err, ERR_IO, "%s failed; `fluoro doctor` may say why", program);
}

double calibration_dearest_call(const struct trace_calibration *calibration)
{
    double outside = 0;
    for (uint32_t i = 0; i < calibration->count; i++)
        outside = MAX(outside, calibration->points[i].outside_ns);
    return COLD_FACTOR * (calibration->points[0].measured_ns + outside);
}
