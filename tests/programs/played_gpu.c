// Valid programs for Intel's driver 26.27, which discards their work here. The program stands in for the GPU.
//
// Each handle of that driver starts with a pointer to its dispatch tables. With ZE_ENABLE_LOADER_INTERCEPT=1 every call
// goes through those, a tracer's too. Our hooks in them write an event's timestamp packet, which is in host memory.
#include "cases.h"

#include <malloc.h>
#include <signal.h>
#include <sys/uio.h>
#include <ze_ddi.h>

// The driver's own functions, which no tracer sees.
static ze_command_list_dditable_t lists;
static ze_event_dditable_t events;
static ze_dditable_driver_t *tables;

static int gpu_runs = 1;
static event_t last_signal;
// The events of the commands that the GPU has not run.
static event_t unfinished[64];
static int unfinished_count;

// --- Timestamp packets

// A packet has four fields: the context and global start, then the context and global end.
static const uint32_t UNWRITTEN = 0xFFFFFFFF;
enum { EVENT_WORDS = 64 };
static int packet_word, field_size;

// Gives zeros where the address is not mapped.
static uint64_t peek(void *address) {
    uint64_t value = 0;
    struct iovec to = {&value, sizeof value}, from = {address, sizeof value};
    process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    return value;
}

static void *word_of(void *object, int index) { return (void *)peek((void **)object + index); }

static void write_packet(event_t event, uint64_t start, uint64_t end) {
    char *packet = word_of(event, packet_word);
    // A command on a root device writes a packet for each sub-device. An event has at least 64 bytes of packets.
    TIMES(64 / field_size) memcpy(packet + i * field_size, i % 4 < 2 ? &start : &end, field_size);
}

// Finds which word of an event points to its packet. An uninitialised word may point to anything, so a word counts only
// if its target follows the host's signal and reset. Then the driver has to read back what we write there.
static void find_packets(void) {
    ze_event_pool_desc_t pool_desc = {ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE | STAMPED, 1};
    ze_event_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_DESC};
    ze_kernel_timestamp_result_t read;
    ze_event_pool_handle_t pool;
    event_t probe;
    CHECK(tables->EventPool->pfnCreate(context, &pool_desc, 1, &device, &pool));
    CHECK(events.pfnCreate(pool, &desc, &probe));
    for (packet_word = 0; packet_word < EVENT_WORDS; packet_word++) {
        void *candidate = word_of(probe, packet_word);
        if ((uint32_t)peek(candidate) != UNWRITTEN) continue;
        CHECK(events.pfnHostSignal(probe));
        uint32_t signalled = peek(candidate);
        CHECK(events.pfnHostReset(probe));
        if (signalled != UNWRITTEN && (uint32_t)peek(candidate) == UNWRITTEN) break;
    }
    REQUIRE(packet_word < EVENT_WORDS);
    field_size = peek(word_of(probe, packet_word)) == UNWRITTEN ? 8 : 4;
    write_packet(probe, 1234, 5678);
    CHECK(events.pfnQueryKernelTimestamp(probe, &read));
    REQUIRE(read.global.kernelStart == 1234 && read.global.kernelEnd == 5678);
}

// A 12 MHz counter that has run for three hours, and so needs more than 36 bits.
static uint64_t ticks(void) {
    static uint64_t first_ns;
    if (!first_ns) first_ns = clock_ns(CLOCK_MONOTONIC);
    return 3 * 3600 * 12000000ull + (clock_ns(CLOCK_MONOTONIC) - first_ns) * 12 / 1000;
}

// Every command lasts 120 ticks.
static ze_result_t run(ze_result_t appended, event_t signal) {
    uint64_t now = ticks();
    last_signal = signal;
    if (appended != ZE_RESULT_SUCCESS || !signal) return appended;
    if (gpu_runs) write_packet(signal, now, now + 120);
    else if (unfinished_count < 64) unfinished[unfinished_count++] = signal;
    return appended;
}

static void resume_gpu(void) {
    gpu_runs = 1;
    TIMES(unfinished_count) run(ZE_RESULT_SUCCESS, unfinished[i]);
}

// --- Hooks

static ze_result_t on_launch(list_t list, ze_kernel_handle_t kernel, const ze_group_count_t *groups, event_t signal, uint32_t count,
                             event_t *waits) {
    return run(lists.pfnAppendLaunchKernel(list, kernel, groups, signal, count, waits), signal);
}

static ze_result_t on_fill(list_t list, void *to, const void *pattern, size_t width, size_t size, event_t signal, uint32_t count,
                           event_t *waits) {
    return run(lists.pfnAppendMemoryFill(list, to, pattern, width, size, signal, count, waits), signal);
}

// A copy of no bytes runs no kernel, and so writes no packet.
static ze_result_t on_copy(list_t list, void *to, const void *from, size_t size, event_t signal, uint32_t count, event_t *waits) {
    return run(lists.pfnAppendMemoryCopy(list, to, from, size, signal, count, waits), size ? signal : NULL);
}

static ze_result_t on_barrier(list_t list, event_t signal, uint32_t count, event_t *waits) {
    return run(lists.pfnAppendBarrier(list, signal, count, waits), signal);
}

static ze_result_t on_signal(list_t list, event_t signal) { return lists.pfnAppendSignalEvent(list, last_signal = signal); }

// The driver's spin for unwritten timestamps ends after 5 s.
static ze_result_t report_spin(const char *function, uint64_t start_ns, ze_result_t result) {
    if (clock_ns(CLOCK_MONOTONIC) - start_ns > 4900000000) printf("spin in %s\n", function);
    return result;
}

#define WATCH(name, parameters, ...)                                  \
    static ze_result_t watch_##name parameters {                      \
        uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);                \
        return report_spin(#name, start_ns, events.pfn##name(__VA_ARGS__)); \
    }
WATCH(QueryStatus, (event_t event), event)
WATCH(HostReset, (event_t event), event)
WATCH(HostSynchronize, (event_t event, uint64_t timeout), event, timeout)
WATCH(QueryKernelTimestamp, (event_t event, ze_kernel_timestamp_result_t *result), event, result)

// A successful wait for an event prints the output of the kernel that the event points to.
static ze_kernel_handle_t printer;
static int has_printed;

static int points_to_printer(event_t event) {
    if (printer) TIMES(EVENT_WORDS + 32) if (labs((char *)word_of(event, i) - (char *)printer) <= 64) return 1;
    return 0;
}

static ze_result_t on_wait(event_t event, uint64_t timeout) {
    int prints = points_to_printer(event);
    ze_result_t result = watch_HostSynchronize(event, timeout);
    has_printed |= prints && result == ZE_RESULT_SUCCESS;
    return result;
}

// What the destruction of a command list frees is kept and filled, so that a later write shows.
enum { FILLER = 0x5C, MAX_KEPT = 8192 };
static unsigned char *kept[MAX_KEPT];
static int kept_count;
static _Thread_local int is_destroying;

void __libc_free(void *);
void free(void *block) {
    if (block && is_destroying && kept_count < MAX_KEPT) kept[kept_count++] = memset(block, FILLER, malloc_usable_size(block));
    else __libc_free(block);
}

static ze_result_t on_destroy(list_t list) {
    is_destroying = 1;
    ze_result_t result = lists.pfnDestroy(list);
    is_destroying = 0;
    return result;
}

static void require_no_write_to_freed_memory(void) {
    REQUIRE(kept_count > 0);
    TIMES(kept_count) for (size_t byte = 0; byte < malloc_usable_size(kept[i]); byte++) REQUIRE(kept[i][byte] == FILLER);
}

static void install_hooks(void) {
    tables = *(ze_dditable_driver_t **)context;
    lists = *tables->CommandList, events = *tables->Event;
    find_packets();
    tables->CommandList->pfnAppendLaunchKernel = on_launch;
    tables->CommandList->pfnAppendMemoryFill = on_fill;
    tables->CommandList->pfnAppendMemoryCopy = on_copy;
    tables->CommandList->pfnAppendBarrier = on_barrier;
    tables->CommandList->pfnAppendSignalEvent = on_signal;
    tables->CommandList->pfnDestroy = on_destroy;
    tables->Event->pfnQueryStatus = watch_QueryStatus;
    tables->Event->pfnHostReset = watch_HostReset;
    tables->Event->pfnHostSynchronize = on_wait;
    tables->Event->pfnQueryKernelTimestamp = watch_QueryKernelTimestamp;
}

// --- Cases

static void *device_memory(void) {
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *memory;
    CHECK(zeMemAllocDevice(context, &desc, 4096, 64, device, &memory));
    return memory;
}

static void fill(list_t list) {
    uint32_t zero = 0;
    CHECK(zeCommandListAppendMemoryFill(list, device_memory(), &zero, sizeof zero, 64, NULL, 0, NULL));
}

static void copy(list_t list, void *from, size_t size) { CHECK(zeCommandListAppendMemoryCopy(list, device_memory(), from, size, NULL, 0, NULL)); }

// A line of /proc/self/status, in MiB.
static long status_mib(const char *key) {
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0) kib = atol(line + strlen(key));
    REQUIRE(kib > 0 && fclose(status) == 0);
    return kib / 1024;
}

// With LogWaitingForCompletion=1, the driver prints each of its waits. With a first number, the program has a barrier.
static void copy_behind_blocked_kernel(void) {
    list_t list = new_immediate(OUT_OF_ORDER);
    event_t start = new_event(PLAIN);
    void *to = device_memory();
    char from[64] = {0};
    gpu_runs = 0;
    launch(list, new_kernel("tick"), new_event(PLAIN), start);
    if (numbers[0]) CHECK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
    // A tool's last reading of the device's clock grows old.
    usleep(50000);
    fputs("[copy]", stdout);
    CHECK(zeCommandListAppendMemoryCopy(list, to, from, sizeof from, NULL, 0, NULL));
    fputs("[copy]", stdout);
    CHECK(zeEventHostSignal(start));
}

static void destroyed_list(void) {
    ze_command_queue_desc_t desc = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    list_t list;
    CHECK(zeCommandListCreateImmediate(context, device, &desc, &list));
    fill(list);
    CHECK(zeCommandListDestroy(list));
    require_no_write_to_freed_memory();
}

// The number is the command list's flags.
static void printing_kernel(void) {
    static const char SOURCE[] = "kernel void greet() { printf(\"%d\\n\", (int)get_global_id(0)); }";
    enum { FORMAT_OPENCL_C = 3 };
    list_t list = new_immediate(numbers[0]);
    event_t event = new_event(PLAIN);
    printer = kernel_of((ze_module_format_t)FORMAT_OPENCL_C, SOURCE, sizeof SOURCE, "greet");
    REQUIRE(!points_to_printer(event));
    launch(list, printer, event, NULL);
    // We cannot write an in-order command list's counter, but this wait makes the driver take it for written.
    if (numbers[0] == IN_ORDER) CHECK(lists.pfnHostSynchronize(list, PATIENCE));
    else REQUIRE(points_to_printer(event));
    CHECK(zeEventHostSynchronize(event, PATIENCE));
    REQUIRE(has_printed);
}

static void ipc_event(void) {
    list_t list = new_immediate(OUT_OF_ORDER);
    event_t event = new_event(STAMPED | ZE_EVENT_POOL_FLAG_IPC);
    ze_kernel_handle_t kernel = new_kernel("tick");
    long before = status_mib("VmSize:");
    gpu_runs = 0;
    TIMES(1000) {
        launch(list, kernel, event, NULL);
        CHECK(zeCommandListHostSynchronize(list, 0));
    }
    printf("%ld\n", status_mib("VmSize:") - before);
}

static void replayed_list(void) {
    queue_t queue = new_queue(0);
    list_t list = new_regular(0, NULL);
    ze_kernel_handle_t kernel = new_kernel("tick");
    gpu_runs = 0;
    TIMES(10) launch(list, kernel, NULL, NULL);
    CHECK(zeCommandListClose(list));
    long before = status_mib("VmRSS:");
    TIMES(5000) execute(queue, list);
    printf("%ld\n", status_mib("VmRSS:") - before);
}

// It prints what 9,000 launches map after the first 1,000. The numbers are the list's flags, whether
// the launches have an event, and the flags of its pool.
static void long_run(void) {
    list_t list = new_immediate(numbers[0]);
    event_t event = numbers[1] ? new_event(numbers[2]) : NULL;
    ze_kernel_handle_t kernel = new_kernel("tick");
    long before = 0;
    TIMES(10000) {
        if (i == 1000) before = status_mib("VmSize:");
        launch(list, kernel, event, NULL);
        if (i % 100 == 99) zeCommandListHostSynchronize(list, 0);
    }
    printf("%ld\n", status_mib("VmSize:") - before);
}

static void null_descriptor(void) {
    ze_result_t (*create)(ze_context_handle_t, ze_device_handle_t, const void *, event_t *);
    event_t event;
    CHECK(zeDriverGetExtensionFunctionAddress(driver, "zexCounterBasedEventCreate2", (void **)&create));
    CHECK(create(context, device, NULL, &event));
    CHECK(zeEventCounterBasedCreate(context, device, NULL, &event));
}

static void counter_based_signal(void) {
    ze_event_counter_based_desc_t desc = {ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC};
    event_t event;
    desc.flags = ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_HOST_VISIBLE | ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP;
    CHECK(zeEventCounterBasedCreate(context, device, &desc, &event));
    CHECK(zeCommandListAppendSignalEvent(new_immediate(IN_ORDER), event));
    REQUIRE(last_signal == event);
}

static void five_fills(void) {
    list_t list = new_immediate(OUT_OF_ORDER);
    TIMES(5) fill(list);
    wait_for(list);
}

static ze_result_t read_36_bits(ze_device_handle_t device, uint64_t *host, uint64_t *global) {
    *host = 0, *global = ticks() % (1ull << 36);
    return ZE_RESULT_SUCCESS;
}

static void narrow_clock(void) {
    REQUIRE(field_size == 8);
    tables->Device->pfnGetGlobalTimestamps = read_36_bits;
    five_fills();
}

static void root_device(void) {
    CHECK(zeDeviceGetRootDevice(device, &device));
    REQUIRE(device);
    five_fills();
}

// It is killed, so only what a tool has read by the end of the wait has a record. The number is the command list's flags.
static void empty_copy(void) {
    list_t list = new_immediate(numbers[0]);
    copy(list, device_memory(), 0);
    TIMES(10) copy(list, device_memory(), 64);
    wait_for(list);
    raise(SIGKILL);
}

// The number is that of its copies.
static void unwritten_timestamps(void) {
    list_t list = new_immediate(IN_ORDER);
    gpu_runs = 0;
    TIMES(numbers[0]) copy(list, device_memory(), 4096);
    CHECK(zeCommandListHostSynchronize(list, 1000));
}

// Enough kernels run on an in-order command list for a tool to poll them. The number is the flags of the first kernel's pool.
static void running_kernels(void) {
    list_t list = new_immediate(IN_ORDER);
    event_t event = new_event(numbers[0]), other = new_event(PLAIN);
    ze_kernel_handle_t kernel = new_kernel("tick");
    gpu_runs = 0;
    launch(list, kernel, event, NULL);
    TIMES(40) launch(list, kernel, NULL, NULL);
    CHECK(zeEventHostSignal(other));
    CHECK(zeEventHostSynchronize(other, PATIENCE));
    // The driver moves the timestamps of such an event to a packet that we cannot find. A query of it spins untraced too.
    if (numbers[0] == STAMPED) _exit(0);
    REQUIRE(zeEventQueryStatus(event) == ZE_RESULT_NOT_READY);
    resume_gpu();
    wait_for(list);
    CHECK(zeEventQueryStatus(event));
}

// The control for the hooks that report a spin.
static void query_running_kernel(void) {
    event_t event = new_event(STAMPED);
    gpu_runs = 0;
    launch(new_immediate(IN_ORDER), new_kernel("tick"), event, NULL);
    REQUIRE(zeEventQueryStatus(event) == ZE_RESULT_NOT_READY);
}

static const case_t CASES[] = {
    {"copy-behind-blocked-kernel", copy_behind_blocked_kernel}, {"destroyed-list", destroyed_list}, {"printing-kernel", printing_kernel},
    {"ipc-event", ipc_event}, {"replayed-list", replayed_list}, {"long-run", long_run}, {"null-descriptor", null_descriptor},
    {"counter-based-signal", counter_based_signal}, {"narrow-clock", narrow_clock},
    {"root-device", root_device}, {"empty-copy", empty_copy}, {"unwritten-timestamps", unwritten_timestamps},
    {"running-kernels", running_kernels}, {"query-running-kernel", query_running_kernel}, {NULL},
};

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    set_up();
    install_hooks();
    run_case(CASES, argc, argv);
}
