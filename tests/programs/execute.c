// Runs the kernels of kernels.cl, and checks what they compute. `PROGRAM CASE` finds the SPIR-V in its working folder.
#include "cases.h"

#include <sys/wait.h>

enum { COUNT = 64 };
typedef struct { char tag; long add; int *to; short scales[3]; } job_t;
typedef struct { uint8_t bytes[1 << 16]; size_t size; } file_t;

static const ze_group_count_t EIGHT = {8, 1, 1};
static ze_module_handle_t module;
static list_t list;
static int *data;
static char log_text[1 << 16];

static file_t *read_file(const char *name) {
    file_t *file = malloc(sizeof *file);
    FILE *stream = fopen(name, "rb");
    REQUIRE(stream);
    file->size = fread(file->bytes, 1, sizeof file->bytes, stream);
    fclose(stream);
    return file;
}

static void take_log(ze_module_build_log_handle_t log) {
    size_t size = sizeof log_text;
    CHECK(zeModuleBuildLogGetString(log, &size, log_text));
    CHECK(zeModuleBuildLogDestroy(log));
}

static ze_result_t build(ze_module_desc_t desc, ze_module_handle_t *module) {
    ze_module_build_log_handle_t log;
    desc.stype = ZE_STRUCTURE_TYPE_MODULE_DESC;
    ze_result_t result = zeModuleCreate(context, device, &desc, module, &log);
    take_log(log);
    return result;
}

static ze_module_desc_t source(const char *name) {
    file_t *file = read_file(name);
    return (ze_module_desc_t){.inputSize = file->size, .pInputModule = file->bytes};
}

static ze_kernel_handle_t kernel_in(ze_module_handle_t module, const char *name) {
    ze_kernel_desc_t desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    ze_kernel_handle_t kernel;
    CHECK(zeKernelCreate(module, &desc, &kernel));
    return kernel;
}

static void *allocate(size_t size) {
    ze_device_mem_alloc_desc_t own = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    ze_host_mem_alloc_desc_t host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *pointer;
    CHECK(zeMemAllocShared(context, &own, &host, size, 0, device, &pointer));
    return memset(pointer, 0, size);
}

#define SET(kernel, index, value) CHECK(zeKernelSetArgumentValue(kernel, index, sizeof(value), &(value)))

// `add` or `scale`, on all of `data` with eight groups.
static ze_kernel_handle_t arithmetic(const char *name, int number) {
    ze_kernel_handle_t kernel = kernel_in(module, name);
    CHECK(zeKernelSetGroupSize(kernel, 8, 1, 1));
    SET(kernel, 0, data);
    SET(kernel, 1, number);
    return kernel;
}

static void append(list_t list, ze_kernel_handle_t kernel) { CHECK(zeCommandListAppendLaunchKernel(list, kernel, &EIGHT, NULL, 0, NULL)); }
static void finish(void) { CHECK(zeCommandListHostSynchronize(list, UINT64_MAX)); }

// Requires the first `count` numbers to be `value` and the others zero, and clears them.
#define EXPECT(count, value) \
    do { \
        TIMES(COUNT) REQUIRE(data[i] == (i < (count) ? (value) : 0)); \
        memset(data, 0, COUNT * sizeof *data); \
    } while (0)

static void start(void) {
    set_up();
    CHECK(build(source("kernels.spv"), &module));
    REQUIRE(log_text[0] == 0);
    list = new_immediate(IN_ORDER);
    data = allocate(COUNT * sizeof *data);
}

static void launch_functions(void) {
    ze_kernel_handle_t add = arithmetic("add", 1), three[] = {add, arithmetic("scale", 3), add};
    ze_group_count_t none = {8, 0, 1};
    int ten = 10;
    append(list, add);
    append(list, three[1]);
    CHECK(zeCommandListAppendLaunchKernelWithParameters(list, add, &EIGHT, NULL, NULL, 0, NULL));
    CHECK(zeCommandListAppendLaunchKernel(list, add, &none, NULL, 0, NULL));
    void *arguments[] = {&data, &ten};
    CHECK(zeCommandListAppendLaunchKernelWithArguments(list, arithmetic("add", 0), EIGHT, (ze_group_size_t){8, 1, 1}, arguments, NULL, NULL, 0, NULL));
    finish();
    EXPECT(COUNT, 14);

    ze_group_count_t most = {0, 1, 1};
    CHECK(zeKernelSuggestMaxCooperativeGroupCount(add, &most.groupCountX));
    CHECK(zeCommandListAppendLaunchCooperativeKernel(list, add, &most, NULL, 0, NULL));
    finish();
    EXPECT(8 * most.groupCountX, 1);

    // A kernel makes the counts of the indirect launches: 2, 1 and 1 from 1, 0 and 0.
    uint32_t *counts = allocate(COUNT * sizeof *counts), *number = counts + 9;
    counts[0] = counts[3] = counts[6] = *number = 1;
    ze_kernel_handle_t make = arithmetic("add", 1);
    SET(make, 0, counts);
    append(list, make);
    CHECK(zeCommandListAppendLaunchKernelIndirect(list, add, (ze_group_count_t *)counts, NULL, 0, NULL));
    CHECK(zeCommandListAppendLaunchMultipleKernelsIndirect(list, 3, three, number, (ze_group_count_t *)counts, NULL, 0, NULL));
    finish();
    EXPECT(16, 6);
}

static void arguments(void) {
    ze_kernel_handle_t kernel = kernel_in(module, "mixed");
    // System memory, of which the second is reached only through the struct.
    int from[COUNT], *pointer = from, to[8];
    job_t job = {5, 1000, to, {0, 0, 2}};
    float weights[4] = {0, 0, 30};
    size_t local = 8 * sizeof(int);
    TIMES(COUNT) from[i] = i;
    for (int at_once = 0; at_once < 2; at_once++) {
        memset(to, 0, sizeof to);
        if (at_once) {
            void *all[] = {&pointer, &local, &job, weights};
            CHECK(zeCommandListAppendLaunchKernelWithArguments(list, kernel_in(module, "mixed"), EIGHT, (ze_group_size_t){8, 1, 1}, all, NULL, NULL, 0, NULL));
        } else {
            CHECK(zeKernelSetGroupSize(kernel, 8, 1, 1));
            SET(kernel, 0, pointer);
            CHECK(zeKernelSetArgumentValue(kernel, 1, local, NULL));
            SET(kernel, 2, job);
            SET(kernel, 3, weights);
            append(list, kernel);
        }
        finish();
        TIMES(8) REQUIRE(to[i] == (64 * i + 28) * 2 + 1035);
    }
    REQUIRE(zeKernelSetArgumentValue(kernel, 1, 1 << 20, NULL) == ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
    REQUIRE(zeKernelSetArgumentValue(kernel, 3, 12, weights) == ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
}

static void offsets_and_required_sizes(void) {
    ze_kernel_handle_t kernel = kernel_in(module, "places");
    ze_kernel_max_group_size_properties_ext_t most = {ZE_STRUCTURE_TYPE_KERNEL_MAX_GROUP_SIZE_EXT_PROPERTIES};
    ze_kernel_preferred_group_size_properties_t preferred = {ZE_STRUCTURE_TYPE_KERNEL_PREFERRED_GROUP_SIZE_PROPERTIES, &most};
    ze_kernel_properties_t properties = {ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES, &preferred};
    CHECK(zeKernelGetProperties(kernel, &properties));
    REQUIRE(properties.requiredGroupSizeY == 3 && most.maxGroupSize == 1024 && preferred.preferredMultiple == properties.maxSubgroupSize);
    char text[64], *buffer = text;
    uint32_t size = 0, x, y, z;
    CHECK(zeKernelGetSourceAttributes(kernel, &size, NULL));
    CHECK(zeKernelGetSourceAttributes(kernel, &size, &buffer));
    REQUIRE(strcmp(text, "reqd_work_group_size(2,3,1)") == 0);
    CHECK(zeKernelSuggestGroupSize(kernel, 4, 3, 2, &x, &y, &z));
    REQUIRE(x == 2 && y == 3 && z == 1);

    int to[24], *pointer = to;
    ze_group_count_t groups = {2, 1, 2};
    SET(kernel, 0, pointer);
    CHECK(zeKernelSetGlobalOffsetExp(kernel, 1, 2, 3));
    CHECK(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
    finish();
    TIMES(24) REQUIRE(to[i] == i % 4 + 1 + 100 * (i / 4 % 3 + 2) + 10000 * (i / 12 + 3));
    CHECK(zeKernelSetGroupSize(kernel, 1, 1, 1));
    REQUIRE(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL) == ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION);
}

// Sub-groups have the size that the driver tells, unless the group is smaller.
static void subgroups(void) {
    ze_kernel_handle_t kernel = kernel_in(module, "subgroups");
    ze_kernel_properties_t properties = {ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
    int to[128], *pointer = to;
    CHECK(zeKernelGetProperties(kernel, &properties));
    SET(kernel, 0, pointer);
    ze_device_compute_properties_t compute = {ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES};
    CHECK(zeDeviceGetComputeProperties(device, &compute));
    for (int size = 2; size <= 128; size *= 64) {
        CHECK(zeKernelSetGroupSize(kernel, size, 1, 1));
        launch(list, kernel, NULL, NULL);
        finish();
        TIMES(size) REQUIRE(to[i] == (size < properties.maxSubgroupSize ? size : properties.maxSubgroupSize));
    }
    REQUIRE(to[0] <= compute.subGroupSizes[compute.numSubGroupSizes - 1]);
}

static void expect_constants(ze_module_handle_t module, long first, long second, long third) {
    ze_kernel_handle_t kernel = kernel_in(module, "constants");
    long to[3], *pointer = to;
    SET(kernel, 0, pointer);
    launch(list, kernel, NULL, NULL);
    finish();
    REQUIRE(to[0] == first && to[1] == second && to[2] == third);
}

static void specialisation_constants(void) {
    uint32_t ids[] = {3, 1, 2, 9};
    const void *values[] = {&(char){1}, &(int){-5}, &(long){1L << 40}, &(int){0}};
    ze_module_constants_t constants = {3, ids, values};
    ze_module_desc_t desc = source("kernels.spv");
    ze_module_handle_t special, again;
    desc.pConstants = &constants;
    desc.pBuildFlags = "-ze-opt-level=2 -ze-opt-large-register-file -ze-mad-enable";
    CHECK(build(desc, &special));
    expect_constants(module, 10, 20, 0);
    expect_constants(special, -5, 1L << 40, 1);

    static file_t native = {.size = sizeof native.bytes};
    CHECK(zeModuleGetNativeBinary(special, &native.size, native.bytes));
    CHECK(build((ze_module_desc_t){.format = ZE_MODULE_FORMAT_NATIVE, .inputSize = native.size, .pInputModule = native.bytes}, &again));
    expect_constants(again, -5, 1L << 40, 1);

    constants.numConstants = 4;
    REQUIRE(build(desc, &again) == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && strstr(log_text, "constant 9"));
}

static void failed_builds(void) {
    ze_module_desc_t desc = source("kernels.spv"), flagged = desc, cut = desc, other = {.inputSize = 8, .pInputModule = (uint8_t *)"no SPIR-V"};
    ze_kernel_desc_t absent = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "absent"};
    ze_module_handle_t none;
    ze_kernel_handle_t kernel;
    flagged.pBuildFlags = "-cl-no-such-option";
    REQUIRE(build(flagged, &none) == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && strstr(log_text, "no-such-option"));
    cut.inputSize -= 40;
    REQUIRE(build(cut, &none) == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && strstr(log_text, "cut short"));
    // The last instruction but one gets an opcode that does not exist, and then one for graphics.
    ze_module_desc_t damaged = source("kernels.spv");
    TIMES(2) {
        ((uint16_t *)(damaged.pInputModule + damaged.inputSize))[-4] = i ? 252 : 30000;
        REQUIRE(build(damaged, &none) == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && strstr(log_text, i ? "opcode 252" : "opcode 30000"));
    }
    REQUIRE(build(other, &none) == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE && strstr(log_text, "not SPIR-V"));
    other.format = ZE_MODULE_FORMAT_NATIVE;
    REQUIRE(build(other, &none) == ZE_RESULT_ERROR_INVALID_NATIVE_BINARY);
    REQUIRE(zeKernelCreate(module, &absent, &kernel) == ZE_RESULT_ERROR_INVALID_KERNEL_NAME);
}

static void expect_linked(ze_module_handle_t module) {
    ze_kernel_handle_t kernel = kernel_in(module, "caller");
    SET(kernel, 0, data);
    launch(list, kernel, NULL, NULL);
    finish();
    EXPECT(1, 42);
}

static void linking(void) {
    ze_module_desc_t caller = source("caller.spv"), callee = source("callee.spv");
    size_t sizes[] = {caller.inputSize, callee.inputSize};
    const uint8_t *inputs[] = {caller.pInputModule, callee.pInputModule};
    ze_module_program_exp_desc_t program = {ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC, NULL, 2, sizes, inputs};
    ze_module_handle_t whole, parts[2];
    CHECK(build((ze_module_desc_t){.pNext = &program}, &whole));
    expect_linked(whole);

    ze_module_properties_t properties = {ZE_STRUCTURE_TYPE_MODULE_PROPERTIES};
    ze_kernel_desc_t desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "caller"};
    ze_kernel_handle_t kernel;
    ze_module_build_log_handle_t log;
    CHECK(build(caller, &parts[0]));
    CHECK(build(callee, &parts[1]));
    CHECK(zeModuleGetProperties(parts[0], &properties));
    REQUIRE(properties.flags == ZE_MODULE_PROPERTY_FLAG_IMPORTS);
    REQUIRE(zeKernelCreate(parts[0], &desc, &kernel) == ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED);
    REQUIRE(zeModuleDynamicLink(1, parts, &log) == ZE_RESULT_ERROR_MODULE_LINK_FAILURE);
    take_log(log);
    REQUIRE(strstr(log_text, "twice"));
    CHECK(zeModuleDynamicLink(2, parts, NULL));
    expect_linked(parts[0]);

    // Both modules have the same globals. That cannot be once the callee is in use, and the driver says so.
    kernel = kernel_in(parts[1], "calls_made");
    SET(kernel, 0, data);
    launch(list, kernel, NULL, NULL);
    finish();
    EXPECT(1, 1);
    CHECK(build(caller, &parts[0]));
    CHECK(zeModuleDynamicLink(2, parts, NULL));
}

// A kernel calls a function through its address.
static void function_pointers(void) {
    ze_module_handle_t module;
    void *address = NULL;
    CHECK(build(source("pointers.spv"), &module));
    REQUIRE(zeModuleGetFunctionPointer(module, "absent", &address) == ZE_RESULT_ERROR_INVALID_FUNCTION_NAME);
    CHECK(zeModuleGetFunctionPointer(module, "square", &address));
    ze_kernel_handle_t kernel = kernel_in(module, "apply");
    SET(kernel, 0, data);
    SET(kernel, 1, address);
    data[0] = 7;
    launch(list, kernel, NULL, NULL);
    finish();
    EXPECT(1, 49);
}

// Prints the counter, which the host sets first if the runtime tells where it is.
static void printing_and_globals(void) {
    ze_kernel_handle_t kernel = kernel_in(module, "count");
    int hundred = 100;
    size_t size;
    void *counter;
    launch(list, kernel, NULL, NULL);
    ze_result_t result = zeModuleGetGlobalPointer(module, "counter", &size, &counter);
    if (result != ZE_RESULT_ERROR_UNSUPPORTED_FEATURE) {
        REQUIRE(result == ZE_RESULT_SUCCESS && size == sizeof hundred);
        CHECK(zeCommandListAppendMemoryCopy(list, counter, &hundred, size, NULL, 0, NULL));
        REQUIRE(zeModuleGetGlobalPointer(module, "absent", &size, &counter) == ZE_RESULT_ERROR_INVALID_GLOBAL_NAME);
    }
    launch(list, kernel, NULL, NULL);
    finish();
}

static void mutable_lists(void) {
    ze_mutable_command_list_exp_desc_t mutable = {ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_DESC};
    ze_mutable_command_id_exp_desc_t id_desc = {ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_ID_EXP_DESC, NULL,
        ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS | ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT | ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION};
    ze_kernel_handle_t kernels[] = {arithmetic("add", 2), arithmetic("scale", 0)};
    list_t regular = new_regular(0, &mutable);
    queue_t queue = new_queue(0);
    uint64_t id;
    CHECK(zeCommandListGetNextCommandIdWithKernelsExp(regular, &id_desc, 2, kernels, &id));
    append(regular, kernels[0]);
    CHECK(zeCommandListClose(regular));
    TIMES(2) execute(queue, regular);
    CHECK(zeCommandQueueSynchronize(queue, PATIENCE));

    int five = 5;
    ze_group_count_t half = {4, 1, 1};
    ze_mutable_group_count_exp_desc_t count = {ZE_STRUCTURE_TYPE_MUTABLE_GROUP_COUNT_EXP_DESC, NULL, id, &half};
    ze_mutable_kernel_argument_exp_desc_t factor = {ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC, &count, id, 1, sizeof five, &five};
    ze_mutable_kernel_argument_exp_desc_t pointer = {ZE_STRUCTURE_TYPE_MUTABLE_KERNEL_ARGUMENT_EXP_DESC, &factor, id, 0, sizeof data, &data};
    ze_mutable_commands_exp_desc_t update = {ZE_STRUCTURE_TYPE_MUTABLE_COMMANDS_EXP_DESC, &pointer};
    CHECK(zeCommandListUpdateMutableCommandKernelsExp(regular, 1, &id, &kernels[1]));
    CHECK(zeCommandListUpdateMutableCommandsExp(regular, &update));
    CHECK(zeCommandListClose(regular));
    execute(queue, regular);
    CHECK(zeCommandQueueSynchronize(queue, PATIENCE));
    TIMES(COUNT / 2) data[COUNT / 2 + i] -= 4;
    EXPECT(COUNT / 2, 20);
}

static void graphs(void) {
    ze_graph_handle_t graph;
    ze_executable_graph_handle_t executable;
    CHECK(zeCommandListBeginGraphCaptureExt(list, NULL));
    append(list, arithmetic("add", 1));
    append(list, arithmetic("scale", 2));
    CHECK(zeCommandListEndGraphCaptureExt(list, NULL, &graph));
    CHECK(zeGraphInstantiateExt(graph, NULL, &executable));
    EXPECT(0, 0);
    TIMES(3) CHECK(zeCommandListAppendGraphExt(list, executable, NULL, NULL, 0, NULL));
    finish();
    EXPECT(COUNT, 14);
}

// Kernels wait for events, and run with no call of the host. Freed memory stays for them.
static void ordering(void) {
    list_t other = new_immediate(IN_ORDER);
    event_t go = new_event(PLAIN), added = new_event(PLAIN);
    ze_kernel_handle_t add = arithmetic("add", 1), on_freed = arithmetic("add", 1);
    // So large that the C library gives its pages back to the system.
    void *freed = allocate(40 << 20);
    SET(on_freed, 0, freed);
    CHECK(zeCommandListAppendLaunchKernel(other, arithmetic("scale", 3), &EIGHT, NULL, 1, &added));
    CHECK(zeCommandListAppendLaunchKernel(list, on_freed, &EIGHT, NULL, 1, &go));
    TIMES(999) append(list, add);
    CHECK(zeCommandListAppendLaunchKernel(list, add, &EIGHT, added, 0, NULL));
    ze_memory_free_ext_desc_t defer = {ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC, NULL, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE};
    CHECK(zeMemFreeExt(context, &defer, freed));
    REQUIRE(zeCommandListHostSynchronize(other, 2000000) == ZE_RESULT_NOT_READY);
    EXPECT(0, 0);
    CHECK(zeEventHostSignal(go));
    while (!numbers[0] && ((volatile int *)data)[0] != 3000) usleep(100);
    wait_for(other);
    EXPECT(COUNT, 3000);
}

// Prints the device time of a long kernel, then that of a short one, and the host's time around the long one.
static void times(void) {
    ze_kernel_handle_t kernel = kernel_in(module, "churn");
    ze_device_properties_t properties = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2};
    CHECK(zeDeviceGetProperties(device, &properties));
    SET(kernel, 0, data);
    uint32_t all_rounds[] = {1, 20000000, 1};
    uint64_t host_ns[3], device_ns[3];
    TIMES(3) {
        event_t event = new_event(STAMPED);
        ze_kernel_timestamp_result_t stamps;
        uint64_t before = clock_ns(CLOCK_MONOTONIC);
        SET(kernel, 1, all_rounds[i]);
        launch(list, kernel, event, NULL);
        CHECK(zeEventHostSynchronize(event, UINT64_MAX));
        host_ns[i] = clock_ns(CLOCK_MONOTONIC) - before;
        CHECK(zeEventQueryKernelTimestamp(event, &stamps));
        device_ns[i] = (stamps.global.kernelEnd - stamps.global.kernelStart) * 1000000000 / properties.timerResolution;
    }
    REQUIRE(data[0] == 69069);
    printf("%lu %lu %lu\n", device_ns[1], device_ns[2], host_ns[1]);
}

// The child of a fork has no OpenCL, and says so. The parent then exits with kernels in flight.
static void fork_and_exit(void) {
    ze_kernel_handle_t add = arithmetic("add", 1);
    int status;
    append(list, add);
    finish();
    if (fork() == 0) {
        append(list, add);
        REQUIRE(zeCommandListHostSynchronize(list, UINT64_MAX) == ZE_RESULT_ERROR_DEVICE_LOST);
        EXPECT(COUNT, 1);
        _exit(0);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
    TIMES(2000) append(list, add);
}

static void *last_thread(void *unused) {
    usleep(600000);
    append(list, arithmetic("add", 1));
    return NULL;
}

static void print_first(void) { printf("%d\n", data[0]); }

// The process ends after its last thread, and after that thread's kernel.
static void main_thread_exits(void) {
    pthread_t thread;
    atexit(print_first);
    REQUIRE(pthread_create(&thread, NULL, last_thread, NULL) == 0);
    pthread_exit(NULL);
}

static void endless_kernel(void) {
    ze_kernel_handle_t kernel = kernel_in(module, "spin");
    SET(kernel, 0, data);
    launch(list, kernel, NULL, NULL);
    while (!((volatile int *)data)[1]) usleep(100);
    puts("giving up");
    exit(3);
}

static void launches(void) {
    launch_functions();
    mutable_lists();
    graphs();
    ordering();
}

static void all(void) {
    launches();
    arguments();
    offsets_and_required_sizes();
    subgroups();
    TIMES(2) kernel_in(module, "sixteen");
    specialisation_constants();
    failed_builds();
    linking();
    printing_and_globals();
    fork_and_exit();
}

int main(int argc, char **argv) {
    static const case_t cases[] = {{"all", all}, {"launches", launches}, {"times", times}, {"function-pointers", function_pointers},
                                   {"pthread-exit", main_thread_exits}, {"endless", endless_kernel}, {0}};
    start();
    run_case(cases, argc, argv);
}
