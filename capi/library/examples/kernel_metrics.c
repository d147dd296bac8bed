// Prints the hardware metrics of each kernel of an unmodified program, as PAPI's query mode does.
//
//   cc -shared -fPIC kernel_metrics.c $(pkg-config --cflags --libs level-zero-rs) -o kernel_metrics.so
//   ZET_ENABLE_METRICS=1 LD_PRELOAD=./kernel_metrics.so ./app
#include <level_zero_rs.h>
#include <stdio.h>

static void print(const lzrs_record_t *record, const lzrs_metrics_t *values, void *user_data) {
    (void)user_data;
    if (record->command != LZRS_COMMAND_LAUNCH) return;
    if (values->missing_reason) fprintf(stderr, "%s has no values: %s\n", record->name, values->missing_reason);
    for (uint32_t i = 0; i < values->count; i++) {
        const lzrs_metric_t *metric = &values->metrics[i];
        if (metric->summary != LZRS_SUMMARY_NONE)
            fprintf(stderr, "%s %s %.15g %s\n", record->name, metric->name, metric->value, metric->unit);
    }
}

// The end of the process ends the queries, and reports what is left.
__attribute__((constructor)) static void start(void) {
    lzrs_timing_t *timing;
    if (lzrs_timing_create_with_metrics(LZRS_MECHANISM_ANY, "ComputeBasic", print, NULL, &timing, NULL))
        fprintf(stderr, "%s\n", lzrs_last_error());
}
