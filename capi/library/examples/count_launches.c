// Counts the kernel launches of an unmodified program, for each function that launches.
//
//   cc -shared -fPIC count_launches.c $(pkg-config --cflags --libs level-zero-rs) -o count_launches.so
//   LD_PRELOAD=./count_launches.so ./app
#include <level_zero_rs.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static lzrs_tracer_t *tracer;
static struct counter {
    const char *function;
    atomic_long launches;
} counters[64];

static void after_launch(void *params, ze_result_t result, void *user_data, void **state) {
    (void)params, (void)state;
    if (result == ZE_RESULT_SUCCESS) ((struct counter *)user_data)->launches++;
}

static void report(void) {
    for (struct counter *it = counters; it->function; it++)
        if (it->launches) fprintf(stderr, "%ld %s\n", (long)it->launches, it->function);
    if (lzrs_tracer_check(tracer) != ZE_RESULT_SUCCESS) fprintf(stderr, "%s\n", lzrs_last_error());
}

__attribute__((constructor)) static void start(void) {
    ze_result_t result = lzrs_tracer_create(&tracer);
    const lzrs_function_info_t *info;
    struct counter *next = counters;
    for (uint32_t index = 0; !result && next < counters + 63 && (info = lzrs_function_at(index)); index++) {
        if (info->command != LZRS_COMMAND_LAUNCH) continue;
        next->function = info->name;
        result = lzrs_tracer_set_callbacks(tracer, info->name, NULL, after_launch, next++);
    }
    if (!result) result = lzrs_tracer_enable(tracer, LZRS_MECHANISM_ANY, NULL);
    if (result)
        fprintf(stderr, "%s\n", lzrs_last_error());
    else
        atexit(report);
}
