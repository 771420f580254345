// Measures what a probe costs on this machine, for the recorder to store.
//
// Usage: calibrate "MODE CLOCK TICKS_PER_SECOND SLOW MILLISECONDS"
// Prints a line for each length of call: measured_ns inside_ns outside_ns (see trace/model.h).
//
// The processor overlaps a probe with the work around it, so the cost depends on the call's length.
// Each length is timed dormant and traced in turn, many times, and the medians are compared.
#include <stdio.h>
#include <stdlib.h>

#include "runtime/engine/arena/pool.h"
#include "runtime/engine/objects.h"
#include "runtime/engine/probe.h"
#include "runtime/engine/sites/patching.h"
#include "runtime/engine/thread.h"
#include "runtime/os/clock.h"
#include "runtime/os/text.h"

uint64_t specimen(uint64_t value, uint64_t steps);

enum { CALLS = 256, MAX_ROUNDS = 255, BUFFER_SIZE = 64 << 10, BUFFERS = 4 };

static const uint64_t lengths[] = {0, 4, 8, 16, 32, 64, 128};

struct series {
    uint64_t dormant[MAX_ROUNDS], traced[MAX_ROUNDS], inside[MAX_ROUNDS];
};

static void switch_sleds(bool on)
{
    HOLD_LOCK();
    HOLD_PATCHING();
    object_flags(objects_first())[1] = on ? FUNCTION_RECORDED : 0;
    if (object_patch(objects_first(), NULL) != 0)
        sys(SYS_exit_group, EXIT_FAILURE);
}

static __attribute__((noinline)) uint64_t time_calls(uint32_t clock, uint64_t steps, int calls)
{
    static volatile uint64_t carried;
    uint64_t value = carried, began = clock_read(clock);
    for (int i = 0; i < calls; i++)
        value = specimen(value, steps);
    carried = value;
    return clock_read(clock) - began;
}

static __attribute__((noinline, aligned(64))) void empty(void)
{
    __asm__ volatile("");
}

// Beside so short a call, even dormant sleds are part of the probe's cost.
static __attribute__((noinline, aligned(64))) uint64_t time_empty_calls(uint32_t clock)
{
    uint64_t began = clock_read(clock);
    for (int i = 0; i < CALLS; i++)
        empty();
    return clock_read(clock) - began;
}

// The ticks that the session has seen inside the latest CALLS calls.
static uint64_t ticks_inside(const struct session *session, uint64_t *total_before)
{
    const struct tracer *tracer = &current_thread->tracers[0];
    if (session_builds_trie(session)) {
        const struct trie_node *node = (const struct trie_node *)(tracer->buffer + 1);
        uint64_t ticks = node->total - *total_before;
        *total_before = node->total;
        return ticks;
    }
    const uint64_t *word = (const uint64_t *)((const char *)tracer->buffer + tracer->filled);
    uint64_t ticks = 0, pairs = 0;
    for (word -= 2; pairs < CALLS && word >= (const uint64_t *)(tracer->buffer + 1); word -= 2) {
        if (word_kind(word[0]) != WORD_ENTER || word_kind(word[1]) != WORD_EXIT)
            break;
        ticks += (uint32_t)(word[1] - word[0]);
        pairs++;
    }
    return pairs ? ticks * CALLS / pairs : 0;
}

ORDERING(ascending, uint64_t, COMPARE(*a, *b));

// In picoseconds a call.
static int64_t median(uint64_t *ticks, size_t count, const struct arena_config *config)
{
    qsort(ticks, count, sizeof *ticks, ascending);
    return (int64_t)scale(ticks[count / 2], NS_PER_SECOND * 1000 / CALLS, config->ticks_per_second);
}

static void run_round(const struct session *session, struct series *series, size_t round)
{
    static uint64_t total;
    uint32_t clock = session->config.clock;
    for (int traced = 0; traced < 2; traced++) {
        switch_sleds(traced);
        for (size_t i = 0; i < COUNT_OF(lengths); i++) {
            time_calls(clock, lengths[i], CALLS / 4);
            if (!traced) {
                series[i].dormant[round] =
                    lengths[i] ? time_calls(clock, lengths[i], CALLS) : time_empty_calls(clock);
                continue;
            }
            ticks_inside(session, &total);
            series[i].traced[round] = time_calls(clock, lengths[i], CALLS);
            series[i].inside[round] = ticks_inside(session, &total);
        }
    }
}

static void ignore(struct probe *probe)
{
    (void)probe;
}

static struct session *start_session(struct arena_config *config, bool slow)
{
    static const struct session_traits traits = {.wants = FUNCTION_RECORDED};
    config->mode = config->mode == ARENA_TRACE ? ARENA_FLIGHT : config->mode;
    config->quota = BUFFERS;
    HOLD_LOCK();
    struct session *session = session_create(config, BUFFER_SIZE, &traits);
    if (slow)
        probes_observe(ignore, FUNCTION_RECORDED);
    return session && session_start(session) ? session : NULL;
}

int main(int count, char **arguments)
{
    uint64_t numbers[5] = {0};
    const char *text = count == 2 ? arguments[1] : "";
    for (size_t i = 0; i < COUNT_OF(numbers) && *text; i++, text += *text == ' ')
        numbers[i] = text_number(&text);
    struct arena_config config = {.mode = (uint32_t)numbers[0],
                                  .clock = (uint32_t)numbers[1],
                                  .ticks_per_second = numbers[2]};
    const struct session *session =
        config.ticks_per_second ? start_session(&config, numbers[3]) : NULL;
    if (!session)
        return EXIT_FAILURE;

    static struct series series[COUNT_OF(lengths)];
    uint64_t deadline = clock_monotonic() + numbers[4] * 1000000;
    size_t rounds = 0;
    while (rounds < 3 || (rounds < MAX_ROUNDS && clock_monotonic() < deadline))
        run_round(session, series, rounds++);
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        long long dormant = median(series[i].dormant, rounds, &config);
        long long traced = median(series[i].traced, rounds, &config);
        long long inside = median(series[i].inside, rounds, &config);
        printf("%llde-3 %llde-3 %llde-3\n", inside, inside - dormant, traced - inside);
    }
    return EXIT_SUCCESS;
}
