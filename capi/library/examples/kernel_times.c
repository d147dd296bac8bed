// Prints the time that each kernel of an unmodified program takes on the device.
//
//   cc -shared -fPIC kernel_times.c $(pkg-config --cflags --libs level-zero-rs) -o kernel_times.so
//   LD_PRELOAD=./kernel_times.so ./app
#include <level_zero_rs.h>
#include <stdio.h>

static void print(const lzrs_record_t *record, void *user_data) {
    (void)user_data;
    if (record->command != LZRS_COMMAND_LAUNCH) return;
    if (record->untimed_reason)
        fprintf(stderr, "%s: untimed, because %s\n", record->name, record->untimed_reason);
    else
        fprintf(stderr, "%s: %.0f us\n", record->name, (double)(record->end_ns - record->start_ns) / 1e3);
}

// The end of the process ends the timing, and reports what is left.
__attribute__((constructor)) static void start(void) {
    lzrs_timing_t *timing;
    if (lzrs_timing_create(LZRS_MECHANISM_ANY, print, NULL, &timing, NULL) != ZE_RESULT_SUCCESS)
        fprintf(stderr, "%s\n", lzrs_last_error());
}
