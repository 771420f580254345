// The correction of self times, on figures like those of workloads/phases.c.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/profile/probe_model.h"
#include "format/compiler.h"

enum { CALLS = 1000000 };

// An empty call takes 1.5 ns.
static const struct trace_calibration quiet = {
    4, {{10, 8.5, 10}, {22, -13, 19}, {58, -14, 20}, {129, -15, 20}}};
static const struct trace_calibration shared_core = {
    4, {{10.5, 9, 18}, {37, 2, 21}, {72, 3, 21}, {142, 3, 21}}};

// What is made of a call from a loop, by the nanoseconds measured in it and between two.
static double loop_call(const struct trace_calibration *calibration, double inside, double between)
{
    const struct probe_load loads[] = {{between * CALLS, 1, CALLS}, {inside * CALLS, CALLS, 0}};
    struct probe_model model = probe_model_fit(calibration, loads, COUNT_OF(loads));
    return (probe_model_self(&model, &loads[0]) + probe_model_self(&model, &loads[1])) / CALLS;
}

static void an_empty_call_is_empty_however_busy_the_core_was(void **state)
{
    (void)state;
    assert_float_equal(loop_call(&quiet, 9.9, 11.5), 1.5, 0.05);
    assert_float_equal(loop_call(&quiet, 11, 17.3), 1.5, 0.05);
    assert_float_equal(loop_call(&shared_core, 9.9, 11.5), 1.5, 0.05);
    assert_float_equal(loop_call(&shared_core, 12.3, 19.7), 1.5, 0.05);
}

static void the_cheapest_call_is_not_always_empty(void **state)
{
    (void)state;
    assert_float_equal(loop_call(&shared_core, 63, 21), 60, 3);
    assert_float_equal(loop_call(&shared_core, 1000, 500), 1475, 10);
}

static void more_time_measured_is_never_less_nor_a_leap(void **state)
{
    (void)state;
    for (int tenths = 50; tenths < 600; tenths++) {
        double ns = tenths / 10.0;
        const double steps[] = {loop_call(&quiet, ns + 0.1, 12) - loop_call(&quiet, ns, 12),
                                loop_call(&quiet, 10, ns + 0.1) - loop_call(&quiet, 10, ns)};
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            assert_true(steps[i] > -0.02 && steps[i] < 0.5);
    }
}

static void one_point_is_a_flat_cost(void **state)
{
    (void)state;
    assert_float_equal(loop_call(&(struct trace_calibration){1, {{0, 10, 15}}}, 12, 20), 7, 0.001);
    assert_float_equal(loop_call(&(struct trace_calibration){0}, 12, 20), 32, 0.001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_call_is_empty_however_busy_the_core_was),
        cmocka_unit_test(the_cheapest_call_is_not_always_empty),
        cmocka_unit_test(more_time_measured_is_never_less_nor_a_leap),
        cmocka_unit_test(one_point_is_a_flat_cost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
