// Valid programs for the software driver that device timing could disturb or lose.
#include <dlfcn.h>

#include "cases.h"

static char source[64], target[64];
static ze_kernel_handle_t tick;
static list_t in_order;

static void copy(list_t list, event_t wait) {
    CHECK(zeCommandListAppendMemoryCopy(list, target, source, sizeof source, NULL, wait != NULL, wait ? &wait : NULL));
}

static void event_for_each_kernel(void) {
    list_t list = new_immediate(OUT_OF_ORDER);
    TIMES(100) launch(list, tick, new_event(PLAIN), NULL);
    wait_for(list);
}

// Ordinal 1 only copies.
static void replayed_copies(void) {
    queue_t queue = new_queue(1);
    list_t list = new_regular(1, NULL);
    TIMES(10) copy(list, NULL);
    CHECK(zeCommandListClose(list));
    TIMES(100) execute(queue, list);
    CHECK(zeCommandQueueSynchronize(queue, PATIENCE));
}

static void held_back_copy(void) {
    event_t start = new_event(PLAIN);
    copy(in_order, start);
    usleep(500000);
    CHECK(zeEventHostSignal(start));
    wait_for(in_order);
}

static void one_copy(void) {
    copy(in_order, NULL);
    wait_for(in_order);
}

static void graph(void) {
    ze_graph_handle_t captured;
    ze_executable_graph_handle_t executable;
    ze_kernel_handle_t tock = new_kernel("tock");
    CHECK(zeCommandListBeginGraphCaptureExt(in_order, NULL));
    launch(in_order, tick, NULL, NULL);
    launch(in_order, tock, NULL, NULL);
    CHECK(zeCommandListEndGraphCaptureExt(in_order, NULL, &captured));
    CHECK(zeGraphInstantiateExt(captured, NULL, &executable));
    TIMES(5) {
        CHECK(zeCommandListAppendGraphExt(in_order, executable, NULL, NULL, 0, NULL));
        wait_for(in_order);
    }
}

// An update gives a launch another signal event. The number is the stype that makes the list mutable.
static void updated_signal(void) {
    ze_mutable_command_list_exp_desc_t mutable = {numbers[0]};
    ze_mutable_command_id_exp_desc_t id_desc = {ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC};
    event_t old = new_event(PLAIN), new = new_event(PLAIN);
    list_t list = new_regular(0, &mutable);
    queue_t queue = new_queue(0);
    uint64_t id;
    CHECK(zeCommandListGetNextCommandIdExp(list, &id_desc, &id));
    launch(list, tick, old, NULL);
    CHECK(zeCommandListClose(list));
    CHECK(zeCommandListUpdateMutableCommandSignalEventExp(list, id, new));
    CHECK(zeCommandListClose(list));
    execute(queue, list);
    CHECK(zeCommandQueueSynchronize(queue, PATIENCE));
    REQUIRE(zeEventQueryStatus(old) == ZE_RESULT_NOT_READY);
    CHECK(zeEventQueryStatus(new));
}

static ze_kernel_timestamp_data_t timestamps_of(event_t event) {
    ze_kernel_timestamp_result_t result;
    CHECK(zeEventHostSynchronize(event, PATIENCE));
    CHECK(zeEventQueryKernelTimestamp(event, &result));
    return result.global;
}

// A kernel signals an event, and 50 ms later a function of API 1.18 does.
static void newer_signal(void) {
    ze_result_t (*append)(list_t, const void *, event_t) = dlsym(RTLD_DEFAULT, "zeCommandListAppendSignalEventWithParameters");
    event_t event = new_event(STAMPED);
    REQUIRE(append);
    launch(in_order, tick, event, NULL);
    uint32_t first = timestamps_of(event).kernelStart;
    CHECK(zeEventHostReset(event));
    usleep(50000);
    CHECK(append(in_order, NULL, event));
    uint32_t ticks = timestamps_of(event).kernelStart - first;
    REQUIRE(ticks >= 45 * 19200);
}

static int launches_at_exit;
static void at_exit(void) { launches_at_exit = 1; }
static void exit_handler(void) {
    if (!launches_at_exit) return;
    launch(in_order, tick, NULL, NULL);
    wait_for(in_order);
}

// Each of the next cases launches as many kernels as its first number says.

// Command lists that share one timestamp event, and are all queued before the first starts.
static void backlog(void) {
    event_t start = new_event(PLAIN), shared = new_event(STAMPED);
    queue_t queue = new_queue(0);
    TIMES(numbers[0]) {
        list_t list = new_regular(0, NULL);
        launch(list, tick, shared, i == 0 ? start : NULL);
        CHECK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
        CHECK(zeCommandListAppendEventReset(list, shared));
        CHECK(zeCommandListClose(list));
        execute(queue, list);
    }
    CHECK(zeEventHostSignal(start));
    CHECK(zeCommandQueueSynchronize(queue, PATIENCE));
}

// Queues that are destroyed while their command lists live on.
static void queues(void) {
    TIMES(numbers[0]) {
        queue_t queue = new_queue(0);
        list_t list = new_regular(0, NULL);
        launch(list, tick, NULL, NULL);
        CHECK(zeCommandListClose(list));
        execute(queue, list);
        CHECK(zeCommandQueueSynchronize(queue, PATIENCE));
        CHECK(zeCommandQueueDestroy(queue));
    }
}

// Immediate command lists that are all busy at once, and end one by one.
static void lists(void) {
    struct { list_t list; event_t start; } *all = calloc(numbers[0], sizeof *all);
    TIMES(numbers[0]) launch(all[i].list = new_immediate(OUT_OF_ORDER), tick, NULL, all[i].start = new_event(PLAIN));
    TIMES(numbers[0]) {
        CHECK(zeEventHostSignal(all[i].start));
        wait_for(all[i].list);
    }
    TIMES(numbers[0]) CHECK(zeCommandListDestroy(all[i].list));
    free(all);
}

// Pools that all live at once, and are destroyed one by one.
static void pools(void) {
    struct { ze_event_pool_handle_t pool; event_t event; } *all = calloc(numbers[0], sizeof *all);
    list_t list = new_immediate(OUT_OF_ORDER);
    TIMES(numbers[0]) launch(list, tick, all[i].event = new_event_in(PLAIN, &all[i].pool), NULL);
    wait_for(list);
    TIMES(numbers[0]) {
        CHECK(zeEventDestroy(all[i].event));
        CHECK(zeEventPoolDestroy(all[i].pool));
    }
    free(all);
}

// The other numbers are the flags of the command list, and those of the pool.
static void launch_wait_reset(void) {
    list_t list = new_immediate(numbers[1]);
    event_t event = new_event(numbers[2]);
    TIMES(numbers[0]) {
        launch(list, tick, event, NULL);
        CHECK(zeEventHostSynchronize(event, PATIENCE));
        CHECK(zeEventHostReset(event));
    }
}

static void *launch_on_own_list(void *kernel) {
    list_t list = new_immediate(OUT_OF_ORDER);
    TIMES(numbers[0] / numbers[1]) {
        launch(list, kernel, NULL, NULL);
        if (i % 100 == 99) wait_for(list);
    }
    return NULL;
}

// The second number of threads share the launches. It prints the process's CPU time for each launch, in ns.
static void threads(void) {
    pthread_t all[64];
    REQUIRE(numbers[1] >= 1 && numbers[1] <= 64);
    uint64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    TIMES(numbers[1]) REQUIRE(pthread_create(&all[i], NULL, launch_on_own_list, new_kernel("tick")) == 0);
    TIMES(numbers[1]) REQUIRE(pthread_join(all[i], NULL) == 0);
    printf("%.1f\n", (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / numbers[0]);
}

static const case_t CASES[] = {
    {"event-for-each-kernel", event_for_each_kernel}, {"replayed-copies", replayed_copies}, {"held-back-copy", held_back_copy},
    {"one-copy", one_copy}, {"graph", graph}, {"updated-signal", updated_signal}, {"newer-signal", newer_signal},
    {"at-exit", at_exit}, {"backlog", backlog}, {"queues", queues}, {"lists", lists}, {"pools", pools},
    {"launch-wait-reset", launch_wait_reset}, {"threads", threads}, {NULL},
};

int main(int argc, char **argv) {
    // Before the first call, so that it runs after a tool's exit handlers.
    atexit(exit_handler);
    set_up();
    tick = new_kernel("tick");
    in_order = new_immediate(IN_ORDER);
    run_case(CASES, argc, argv);
}
