// Habits that waste time, for `zetrace analyze` and its kin. `habits CASE 1` has the habit, and `habits CASE 0` its cure.
// A comment such as `// site: NAME` marks a line that a test expects as a call site.
#include "cases.h"

#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>

#define HAS_HABIT (numbers[0] != 0)
#define FUNCTION __attribute__((noinline)) static

static void *device_memory(ze_device_handle_t on, size_t size) {
    ze_device_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *memory;
    CHECK(zeMemAllocDevice(context, &desc, size, 64, on, &memory));  // site: allocation
    return memory;
}

static void *host_memory(size_t size) {
    ze_host_mem_alloc_desc_t desc = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *memory;
    CHECK(zeMemAllocHost(context, &desc, size, 64, &memory));
    return memory;
}

// One submission leaves the device no gap, however busy the machine is.
static void run_once(list_t list) {
    queue_t queue = new_queue(0);
    CHECK(zeCommandListClose(list));
    execute(queue, list);
    CHECK(zeCommandQueueSynchronize(queue, PATIENCE));
}

static void idle(void) {
    ze_kernel_handle_t kernel = new_kernel("step");
    list_t list = HAS_HABIT ? new_immediate(IN_ORDER) : new_regular(0, NULL);
    TIMES(5) {
        CHECK(zeKernelSetGroupSize(kernel, 32, 1, 1));
        CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));  // site: idle
        if (HAS_HABIT) wait_for(list);
        usleep(numbers[1]);
    }
    if (!HAS_HABIT) run_once(list);
}

static void tiny(void) {
    char *from = host_memory(1 << 16), *to = device_memory(device, 1 << 16);
    list_t list = new_regular(0, NULL);
    TIMES(HAS_HABIT ? 1024 : 1)
        CHECK(zeCommandListAppendMemoryCopy(list, to + 64 * i, from + 64 * i, HAS_HABIT ? 64 : 1 << 16, NULL, 0, NULL));  // site: tiny
    run_once(list);
}

static void pageable(void) {
    char *from = HAS_HABIT ? calloc(1, 1 << 20) : host_memory(1 << 20), *to = device_memory(device, 1 << 20);
    list_t list = new_regular(0, NULL);
    TIMES(8) CHECK(zeCommandListAppendMemoryCopy(list, to, from, 1 << 20, NULL, 0, NULL));  // site: pageable
    run_once(list);
}

static void allocation(void) {
    void *all[100];
    TIMES(100) {
        all[i] = device_memory(device, 40000 + i);
        if (HAS_HABIT) CHECK(zeMemFree(context, all[i]));
    }
    TIMES(HAS_HABIT ? 0 : 100) CHECK(zeMemFree(context, all[i]));
}

static void groups(void) {
    ze_kernel_handle_t kernel = new_kernel("stencil");
    ze_group_count_t count = {HAS_HABIT ? 4096 : 64, 1, 1};
    list_t list = new_regular(0, NULL);
    // A single task is no fault.
    launch(list, new_kernel("single"), NULL, NULL);
    CHECK(zeKernelSetGroupSize(kernel, HAS_HABIT ? 1 : 64, 1, 1));
    TIMES(3) CHECK(zeCommandListAppendLaunchKernel(list, kernel, &count, NULL, 0, NULL));  // site: groups
    run_once(list);
}

// The second number is how often it polls. With a third, it is then killed.
static void polling(void) {
    event_t event = new_event(PLAIN);
    TIMES(numbers[1]) {
        REQUIRE(zeEventQueryStatus(event) == ZE_RESULT_NOT_READY);  // site: polling
        if (!HAS_HABIT) usleep(30);
    }
    if (numbers[2]) raise(SIGKILL);
    CHECK(zeEventHostSignal(event));
    CHECK(zeEventQueryStatus(event));
}

// Modules that differ only in their last bytes are not the same.
static void builds(void) {
    char code[2048] = {0};
    ze_module_desc_t desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_NATIVE, sizeof code, (uint8_t *)code};
    ze_module_handle_t module;
    TIMES(5) {
        code[sizeof code - 1] = HAS_HABIT ? 0 : i;
        CHECK(zeModuleCreate(context, device, &desc, &module, NULL));  // site: builds
    }
}

FUNCTION void smooth(list_t list, ze_kernel_handle_t kernel) {
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));  // site: smooth
}

FUNCTION void cycle(list_t list, ze_kernel_handle_t kernel) {
    TIMES(3) smooth(list, kernel);
    CHECK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &GROUPS, NULL, 0, NULL));  // site: cycle
}

static void *worker(void *list) {
    prctl(PR_SET_NAME, "worker");
    cycle(list, new_kernel("relax"));
    return NULL;
}

// One thread appends, and another executes twice and waits. Then a kernel on an immediate list signals an event.
static void sites(void) {
    list_t list = new_regular(0, NULL), immediate = new_immediate(OUT_OF_ORDER);
    queue_t queue = new_queue(0);
    event_t done = new_event(STAMPED);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, worker, list) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(zeCommandListClose(list));
    TIMES(2) {
        execute(queue, list);
        CHECK(zeCommandQueueSynchronize(queue, PATIENCE));  // site: wait
    }
    launch(immediate, new_kernel("last"), done, NULL);
    CHECK(zeEventHostSynchronize(done, PATIENCE));
}

// The two devices peak at 3 MiB and at 4 MiB, and the host at 1 MiB.
static void memory(void) {
    ze_device_handle_t devices[2];
    uint32_t count = 2;
    CHECK(zeDeviceGet(driver, &count, devices));
    void *first = device_memory(devices[0], 2 << 20), *second = device_memory(devices[0], 1 << 20);
    CHECK(zeMemFree(context, first));
    CHECK(zeMemFree(context, device_memory(devices[1], 4 << 20)));
    CHECK(zeMemFree(context, device_memory(devices[0], 1 << 19)));
    CHECK(zeMemFree(context, second));
    host_memory(1 << 20);
}

// It launches `before`, `on`, `off`, `again` and `after`.
static void collection(void) {
    list_t list = new_immediate(IN_ORDER);
    launch(list, new_kernel("before"), NULL, NULL);
    setenv("PTI_ENABLE_COLLECTION", "1", 1);
    launch(list, new_kernel("on"), NULL, NULL);
    putenv("PTI_ENABLE_COLLECTION=0");
    launch(list, new_kernel("off"), NULL, NULL);
    setenv("PTI_ENABLE_COLLECTION", "1", 1);
    launch(list, new_kernel("again"), NULL, NULL);
    wait_for(list);
    unsetenv("PTI_ENABLE_COLLECTION");
    launch(list, new_kernel("after"), NULL, NULL);
    wait_for(list);
}

// It launches a kernel every millisecond, for the first number of milliseconds.
static void steady(void) {
    list_t list = new_immediate(IN_ORDER);
    ze_kernel_handle_t kernel = new_kernel("step");
    for (uint64_t end = clock_ns(CLOCK_MONOTONIC) + numbers[0] * 1000000; clock_ns(CLOCK_MONOTONIC) < end; usleep(1000)) {
        launch(list, kernel, NULL, NULL);
        wait_for(list);
    }
}

FUNCTION void descend(long depth, list_t list) {
    void *frames[64];
    if (depth > 0) descend(depth - 1, list);
    else TIMES(numbers[1]) {
        if (numbers[2]) REQUIRE(backtrace(frames, 64) > numbers[0]);
        CHECK(zeCommandListAppendMemoryPrefetch(list, &list, 8));
        if (i % 4096 == 4095) CHECK(zeCommandListReset(list));
    }
    __asm__ volatile("" ::: "memory");
}

// From the first number of frames down, it appends the second number of times, and prints the nanoseconds for each.
// With a third number, the C library unwinds the stack each time.
static void deep(void) {
    list_t list = new_regular(0, NULL);
    uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    descend(numbers[0], list);
    printf("%.1f\n", (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / numbers[1]);
}

static void allocate(void) { device_memory(device, 64); }

static int hold_list(struct dl_phdr_info *info, size_t size, void *pipes) {
    char byte = 0;
    return write(((int *)pipes)[1], &byte, 1) + read(((int *)pipes)[2], &byte, 1);
}

static void *list_images(void *pipes) { return (void *)(long)dl_iterate_phdr(hold_list, pipes); }

// It allocates on its own stack, on a fiber's, and in a child that was forked while the linker's list was locked.
static void hazards(void) {
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_STACK, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    REQUIRE(setrlimit(RLIMIT_STACK, &limit) == 0);
    allocate();

    ucontext_t fiber, back;
    REQUIRE(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, 1 << 20};
    fiber.uc_link = &back;
    makecontext(&fiber, allocate, 0);
    REQUIRE(swapcontext(&back, &fiber) == 0);

    int pipes[4], status;
    char byte;
    pthread_t thread;
    REQUIRE(pipe(pipes) == 0 && pipe(pipes + 2) == 0 && pthread_create(&thread, NULL, list_images, pipes) == 0);
    REQUIRE(read(pipes[0], &byte, 1) == 1);
    if (fork() == 0) {
        alarm(30);
        allocate();
        _exit(0);
    }
    REQUIRE(wait(&status) > 0 && status == 0 && write(pipes[3], &byte, 1) == 1 && pthread_join(thread, NULL) == 0);
}

// A root device holds 1 MiB, and each of its two tiles 2 MiB.
static void tiles(void) {
    ze_device_handle_t all[2];
    uint32_t count = 2;
    CHECK(zeDeviceGetSubDevices(device, &count, all));
    device_memory(device, 1 << 20);
    TIMES(2) device_memory(all[i], 2 << 20);
}

// The first number of steps, each with three kernels, a residual that is read back, and now and then a scratch buffer.
static void solver(void) {
    ze_kernel_handle_t kernels[] = {new_kernel("spmv"), new_kernel("axpy"), new_kernel("dot")};
    void *residual = host_memory(8), *x = device_memory(device, 1 << 16);
    list_t list = new_immediate(IN_ORDER);
    for (long step = 0; step < numbers[0]; step++) {
        void *scratch = step % 4 == 0 ? device_memory(device, 4096) : NULL;
        for (int k = 0; k < 3; k++) {
            TIMES(4) CHECK(zeKernelSetArgumentValue(kernels[k], i, sizeof x, &x));
            CHECK(zeKernelSetGroupSize(kernels[k], 64, 1, 1));
            launch(list, kernels[k], NULL, NULL);
        }
        CHECK(zeCommandListAppendMemoryCopy(list, residual, x, 8, NULL, 0, NULL));
        wait_for(list);
        if (scratch) CHECK(zeMemFree(context, scratch));
    }
}

int main(int argc, char **argv) {
    static const case_t cases[] = {
        {"idle", idle}, {"tiny", tiny}, {"pageable", pageable}, {"allocation", allocation}, {"groups", groups},
        {"polling", polling}, {"builds", builds}, {"sites", sites}, {"memory", memory}, {"collection", collection},
        {"steady", steady}, {"deep", deep}, {"solver", solver}, {"hazards", hazards}, {"tiles", tiles}, {0},
    };
    set_up();
    run_case(cases, argc, argv);
    return 0;
}
