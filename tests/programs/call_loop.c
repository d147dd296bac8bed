// Calls zeDriverGetApiVersion, zeKernelSetArgumentValue or zeCommandListAppendMemoryCopy in a loop, for `cargo xtask bench`.
// Usage: call_loop WAY version|argument|copy ROUNDS CALLS
// It prints each round's CPU time per call in nanoseconds, with the kernel's share and that of helper threads.
//
// plain        Nothing more.
// zel          A zelTracer has two empty callbacks on the function.
// zel-other    It has them on another function.
// pti          Intel PTI records API calls. With `pti-counted`, the records are counted too.
// tool         The function `start` of the library that TOOL names has run.
// pointer      The call goes through a pointer from liblevel_zero_rs, which TOOL names.
#include <dlfcn.h>
#include <layers/zel_tracing_api.h>
#include <layers/zel_tracing_register_cb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// kernel void tick(ulong value) {}
static const uint32_t SPIRV[] = {
    0x07230203, 0x00010000, 0, 7, 0,
    0x00020011, 4, 0x00020011, 6, 0x00020011, 11,  // OpCapability Addresses, Kernel, Int64
    0x0003000e, 2, 2,                              // OpMemoryModel Physical64 OpenCL
    0x0005000f, 6, 3, 0x6b636974, 0,               // OpEntryPoint Kernel %3 "tick"
    0x00020013, 1, 0x00040015, 5, 64, 0,           // %1 = OpTypeVoid, %5 = OpTypeInt 64
    0x00040021, 2, 1, 5,                           // %2 = OpTypeFunction %1 %5
    0x00050036, 1, 3, 0, 2, 0x00030037, 5, 6,      // %3 = OpFunction, %6 = OpFunctionParameter
    0x000200f8, 4, 0x000100fd, 0x00010038,
};

#define REQUIRE(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)

enum { PTI_API_CALLS = 3, PTI_BUFFER = 1 << 20 };
static int (*next_record)(void *, size_t, void **);
static long records;

static void empty(void *params, ze_result_t result, void *tracer, void **call) {}

static void lend(void **buffer, size_t *size) {
    *buffer = malloc(*size = PTI_BUFFER);
}

// The records are thrown away, so PTI is not charged for storing them.
static void take_back(void *buffer, size_t size, size_t used) {
    for (void *record = NULL; next_record && next_record(buffer, used, &record) == 0;) records++;
    free(buffer);
}

static void *symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    REQUIRE(address);
    return address;
}

static double cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static ze_kernel_handle_t kernel;
static ze_command_list_handle_t list;
static char *memory;

static void make_objects(ze_driver_handle_t driver) {
    ze_context_desc_t context_desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_module_desc_t module_desc = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, ZE_MODULE_FORMAT_IL_SPIRV, sizeof SPIRV, (const uint8_t *)SPIRV};
    ze_kernel_desc_t kernel_desc = {ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = "tick"};
    ze_command_list_desc_t list_desc = {ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC};
    ze_host_mem_alloc_desc_t memory_desc = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    uint32_t count = 1;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_module_handle_t module;
    REQUIRE(zeDeviceGet(driver, &count, &device) == 0 && zeContextCreate(driver, &context_desc, &context) == 0);
    REQUIRE(zeModuleCreate(context, device, &module_desc, &module, NULL) == 0);
    REQUIRE(zeKernelCreate(module, &kernel_desc, &kernel) == 0 && zeCommandListCreate(context, device, &list_desc, &list) == 0);
    REQUIRE(zeMemAllocHost(context, &memory_desc, 128, 64, (void **)&memory) == 0);
}

static void add_tracer(int is_on_another_function) {
    zel_tracer_desc_t desc = {.stype = ZEL_STRUCTURE_TYPE_TRACER_DESC, .pUserData = &desc};
    zel_tracer_handle_t tracer;
    REQUIRE(zelTracerCreate(&desc, &tracer) == 0);
    for (zel_tracer_reg_t phase = ZEL_REGISTER_PROLOGUE; phase <= ZEL_REGISTER_EPILOGUE; phase++) {
        REQUIRE(zelTracerMemFreeRegisterCallback(tracer, phase, (void *)empty) == 0);
        if (is_on_another_function) continue;
        REQUIRE(zelTracerDriverGetApiVersionRegisterCallback(tracer, phase, (void *)empty) == 0);
        REQUIRE(zelTracerKernelSetArgumentValueRegisterCallback(tracer, phase, (void *)empty) == 0);
        REQUIRE(zelTracerCommandListAppendMemoryCopyRegisterCallback(tracer, phase, (void *)empty) == 0);
    }
    REQUIRE(zelTracerSetEnabled(tracer, 1) == 0);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    long rounds = atol(argv[3]), calls = atol(argv[4]);
    void *pti = NULL;
    if (strncmp(argv[1], "pti", 3) == 0) {
        REQUIRE((pti = dlopen("libpti_view.so.1", RTLD_NOW)));
        if (strcmp(argv[1], "pti-counted") == 0) next_record = symbol(pti, "ptiViewGetNextRecord");
        REQUIRE(((int (*)(void *, void *))symbol(pti, "ptiViewSetCallbacks"))(lend, take_back) == 0);
        REQUIRE(((int (*)(int))symbol(pti, "ptiViewEnable"))(PTI_API_CALLS) == 0);
    }
    uint32_t count = 1;
    ze_driver_handle_t driver;
    REQUIRE(zeInit(0) == 0 && zeDriverGet(&count, &driver) == 0);
    if (strcmp(argv[2], "version") != 0) make_objects(driver);
    if (strncmp(argv[1], "zel", 3) == 0) add_tracer(strcmp(argv[1], "zel-other") == 0);
    if (strcmp(argv[1], "tool") == 0) ((void (*)(void))symbol(dlopen(getenv("TOOL"), RTLD_NOW), "start"))();

    // Every way calls through a pointer, so that the loops are the same.
    __typeof__(zeKernelSetArgumentValue) *volatile set_argument = zeKernelSetArgumentValue;
    __typeof__(zeCommandListAppendMemoryCopy) *volatile copy = zeCommandListAppendMemoryCopy;
    if (strcmp(argv[1], "pointer") == 0) {
        int (*get)(void *, const char *, volatile void *) = symbol(dlopen(getenv("TOOL"), RTLD_NOW), "lzrs_get_function");
        REQUIRE(get(driver, "zeKernelSetArgumentValue", &set_argument) == 0 && get(driver, "zeCommandListAppendMemoryCopy", &copy) == 0);
    }

    for (long round = 0; round < rounds; round++) {
        ze_api_version_t version;
        double start = cpu_ns();
        if (strcmp(argv[2], "argument") == 0)
            for (long call = 0; call < calls; call++) REQUIRE(set_argument(kernel, 0, sizeof call, &call) == 0);
        else if (strcmp(argv[2], "copy") == 0)
            for (long call = 0; call < calls; call++) {
                REQUIRE(copy(list, memory, memory + 64, 64, NULL, 0, NULL) == 0);
                if (call % 4096 == 4095) REQUIRE(zeCommandListReset(list) == 0);
            }
        else
            for (long call = 0; call < calls; call++) REQUIRE(zeDriverGetApiVersion(driver, &version) == 0);
        printf("%.3f\n", (cpu_ns() - start) / calls);
    }
    if (pti) REQUIRE(((int (*)(void))symbol(pti, "ptiFlushAllViews"))() == 0);
    if (next_record) REQUIRE(records >= rounds * calls);
    return 0;
}
