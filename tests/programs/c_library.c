// liblevel_zero_rs as a tool in C uses it. Each case checks itself.
#include "cases.h"

#include <layers/zel_tracing_api.h>
#include <level_zero_rs.h>
#include <ze_ddi.h>
#include <zes_api.h>

#define EXPECT(call, name, words) REQUIRE((call) == ZE_RESULT_##name && strstr(lzrs_last_error(), words))

static const char *const LAUNCH = "zeCommandListAppendLaunchKernelWithArguments";
static long calls;

static lzrs_function_t function_of(ze_driver_handle_t driver, const char *name) {
    lzrs_function_t function;
    CHECK(lzrs_get_function(driver, name, &function));
    return function;
}

static void launch_with_arguments(lzrs_function_t function, list_t list, ze_kernel_handle_t kernel) {
    ze_group_size_t size = {8, 1, 1};
    CHECK(((ze_pfnCommandListAppendLaunchKernelWithArguments_t)function)(list, kernel, GROUPS, size, NULL, NULL, NULL, 0, NULL));
}

// Makes each driver the current one in turn.
static int next_driver(uint32_t index) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_driver_handle_t drivers[4];
    uint32_t count = 4, one = 1;
    CHECK(zeInit(0));
    CHECK(zeDriverGet(&count, drivers));
    if (index >= count) return 0;
    driver = drivers[index];
    CHECK(zeDeviceGet(driver, &one, &device));
    CHECK(zeContextCreate(driver, &desc, &context));
    return 1;
}

static void count(void *params, ze_result_t result, void *data, void **state) { calls += result == ZE_RESULT_SUCCESS; }
static void on_host(void *data) { calls++; }

static lzrs_tracer_t *tracer_of(const char *name, lzrs_callback_t prologue, lzrs_callback_t epilogue, void *data) {
    lzrs_tracer_t *tracer;
    CHECK(lzrs_tracer_create(&tracer));
    CHECK(lzrs_tracer_set_callbacks(tracer, name, prologue, epilogue, data));
    return tracer;
}

// Prints the routes of two functions on each driver, and calls each that has one.
static void routes(void) {
    for (uint32_t index = 0; next_driver(index); index++) {
        const char *const HOST = "zeCommandListAppendHostFunction", *alias;
        lzrs_route_t launch, host;
        lzrs_function_t function = (lzrs_function_t)routes;
        list_t list = new_immediate(IN_ORDER);
        CHECK(lzrs_get_route(driver, LAUNCH, &launch, NULL));
        CHECK(lzrs_get_route(driver, HOST, &host, &alias));
        printf("%u %u %s\n", launch, host, alias ? alias : "-");
        if (launch == LZRS_ROUTE_MISSING) {
            EXPECT(lzrs_get_function(driver, LAUNCH, &function), ERROR_UNSUPPORTED_FEATURE, "driver from 25.2");
            REQUIRE(function == NULL);
        } else {
            TIMES(3) launch_with_arguments(function_of(driver, LAUNCH), list, new_kernel("tick"));
        }
        calls = 0;
        if (host != LZRS_ROUTE_MISSING) CHECK(((ze_pfnCommandListAppendHostFunction_t)function_of(driver, HOST))(list, on_host, NULL, NULL, NULL, 0, NULL));
        wait_for(list);
        REQUIRE(calls == (host != LZRS_ROUTE_MISSING));
        // The driver's own answer comes back.
        REQUIRE(((ze_pfnEventQueryStatus_t)function_of(driver, "zeEventQueryStatus"))(new_event(PLAIN)) == ZE_RESULT_NOT_READY);
    }
}

// It needs no loader.
static void facts(void) {
    const lzrs_function_info_t *info;
    CHECK(lzrs_get_function_info(LAUNCH, &info));
    REQUIRE(info->since == ZE_MAKE_VERSION(1, 14) && info->command == LZRS_COMMAND_LAUNCH && info->parameter_count == 9);
    REQUIRE(info->command_list_index == 0 && info->kernel_index == 1 && info->signal_event_index == 6);
    printf("%s %#x\n", info->first_driver, info->first_driver_version);
    CHECK(lzrs_get_function_info("zexKernelGetArgumentSize", &info));
    REQUIRE(info->since == 0 && strcmp(info->first_driver, "25.18") == 0 && info->signal_event_index == -1);
    uint32_t all = 0;
    while (lzrs_function_at(all)) all++;
    printf("%u\n", all);
}

static void ignore(const lzrs_record_t *record, void *data) {}

static void no_loader(void) {
    lzrs_timing_t *timing;
    EXPECT(lzrs_timing_create(LZRS_MECHANISM_ANY, ignore, NULL, &timing, NULL), ERROR_UNINITIALIZED, "no Level Zero driver");
}

static void wrong_arguments(void) {
    lzrs_function_t function;
    lzrs_route_t route;
    lzrs_tracer_t *tracer = tracer_of("zeMemFree", count, NULL, NULL), *empty;
    lzrs_timing_t *timing;
    uint32_t number = 0;
    REQUIRE(strcmp(lzrs_last_error(), "") == 0);
    set_up();
    EXPECT(lzrs_get_function(NULL, LAUNCH, &function), ERROR_INVALID_NULL_HANDLE, "lzrs_get_function: NULL is not a driver");
    EXPECT(lzrs_get_function((ze_driver_handle_t)device, LAUNCH, &function), ERROR_INVALID_ARGUMENT, "is not a driver");
    EXPECT(lzrs_get_function(driver, NULL, &function), ERROR_INVALID_NULL_POINTER, "`name`");
    EXPECT(lzrs_get_function(driver, "zeNo\xff", &function), ERROR_INVALID_FUNCTION_NAME, "\"zeNo\\xff\"");
    EXPECT(lzrs_get_function(driver, LAUNCH, NULL), ERROR_INVALID_NULL_POINTER, "`pointer`");
    EXPECT(lzrs_get_route(driver, "", &route, NULL), ERROR_INVALID_FUNCTION_NAME, "no function");
    EXPECT(lzrs_get_route(driver, LAUNCH, NULL, NULL), ERROR_INVALID_NULL_POINTER, "`route`");
    EXPECT(lzrs_get_function_info(LAUNCH, NULL), ERROR_INVALID_NULL_POINTER, "`info`");
    EXPECT(lzrs_get_owner(&number, NULL, NULL, NULL), ERROR_INVALID_ARGUMENT, "is not a handle");

    EXPECT(lzrs_tracer_create(NULL), ERROR_INVALID_NULL_POINTER, "`tracer`");
    EXPECT(lzrs_tracer_set_callbacks(NULL, LAUNCH, count, NULL, NULL), ERROR_INVALID_NULL_HANDLE, "not a tracer");
    EXPECT(lzrs_tracer_enable(tracer, 99, NULL), ERROR_INVALID_ENUMERATION, "99");
    EXPECT(lzrs_tracer_enable(tracer, LZRS_MECHANISM_LAYER, NULL), ERROR_NOT_AVAILABLE, "zetrace exec --layer");
    EXPECT(lzrs_tracer_enable(tracer, LZRS_MECHANISM_ZET, NULL), ERROR_NOT_AVAILABLE, "before 25.40");
    EXPECT(lzrs_tracer_check(tracer), ERROR_INVALID_ARGUMENT, "disabled");
    CHECK(lzrs_tracer_create(&empty));
    EXPECT(lzrs_tracer_enable(empty, LZRS_MECHANISM_ANY, NULL), ERROR_NOT_AVAILABLE, "no callback");
    CHECK(lzrs_tracer_destroy(empty));
    CHECK(lzrs_tracer_enable(tracer, LZRS_MECHANISM_ANY, NULL));
    EXPECT(lzrs_tracer_get_unseen(tracer, NULL, NULL), ERROR_INVALID_NULL_POINTER, "`count`");
    EXPECT(lzrs_tracer_set_callbacks(tracer, LAUNCH, count, NULL, NULL), ERROR_INVALID_ARGUMENT, "lzrs_tracer_disable");
    EXPECT(lzrs_tracer_destroy(tracer), ERROR_HANDLE_OBJECT_IN_USE, "lzrs_tracer_disable");
    CHECK(lzrs_tracer_disable(tracer));
    CHECK(lzrs_tracer_destroy(tracer));
    EXPECT(lzrs_tracer_destroy(tracer), ERROR_INVALID_ARGUMENT, "not a tracer");

    EXPECT(lzrs_timing_create(LZRS_MECHANISM_ANY, NULL, NULL, &timing, NULL), ERROR_INVALID_NULL_POINTER, "`callback`");
    EXPECT(lzrs_timing_create(LZRS_MECHANISM_ANY, ignore, NULL, NULL, NULL), ERROR_INVALID_NULL_POINTER, "`timing`");
    EXPECT(lzrs_timing_flush(NULL, 0), ERROR_INVALID_NULL_HANDLE, "not a timing");
    EXPECT(lzrs_timing_get_unseen((lzrs_timing_t *)driver, &number, NULL), ERROR_INVALID_ARGUMENT, "not a timing");
    EXPECT(lzrs_timing_check(NULL), ERROR_INVALID_NULL_HANDLE, "not a timing");
    EXPECT(lzrs_timing_destroy(NULL), ERROR_INVALID_NULL_HANDLE, "not a timing");
}

static void before_version(ze_driver_get_api_version_params_t *params, ze_result_t result, void *data, void **state) {
    REQUIRE(*params->pversion == LZRS_ARGUMENT(params, 1, ze_api_version_t *) && *state == NULL);
    *state = data;
}

static void after_version(void *params, ze_result_t result, void *data, void **state) { calls += *state == &calls; }

// Prints the mechanism in use, and how many it sees of a call through the loader, one through a pointer, and one of Sysman.
static void mechanisms(void) {
    const char *unseen[2];
    uint32_t two = 2, none = 0;
    lzrs_mechanism_t used;
    ze_api_version_t version;
    lzrs_tracer_t *tracer = tracer_of("zeDriverGetApiVersion", LZRS_CALLBACK(before_version), after_version, &calls);
    CHECK(lzrs_tracer_set_callbacks(tracer, "zesDeviceEnumPowerDomains", count, NULL, NULL));
    CHECK(lzrs_tracer_enable(tracer, numbers[0], &used));
    set_up();
    calls = 0, zeDriverGetApiVersion(driver, &version), printf("%u: %ld", used, calls);
    calls = 0, ((ze_pfnDriverGetApiVersion_t)function_of(driver, "zeDriverGetApiVersion"))(driver, &version), printf(" %ld", calls);
    calls = 0, zesDeviceEnumPowerDomains(device, &none, NULL), printf(" %ld", calls);
    CHECK(lzrs_tracer_get_unseen(tracer, &two, unseen));
    TIMES(two) printf(" %s", unseen[i]);
}

static void switched_off(void) {
    lzrs_tracer_t *tracer = tracer_of("zeDriverGetApiVersion", count, NULL, NULL);
    CHECK(lzrs_tracer_enable(tracer, LZRS_MECHANISM_ANY, NULL));
    CHECK(lzrs_tracer_check(tracer));
    CHECK(zesInit(0));
    EXPECT(lzrs_tracer_check(tracer), ERROR_NOT_AVAILABLE, "switched off");
}

static void check_owner(void *params, ze_result_t result, void *data, void **state) {
    ze_driver_handle_t its_driver;
    ze_device_handle_t its_device;
    void *given = LZRS_ARGUMENT(params, 0, list_t), *usable;
    CHECK(lzrs_get_owner(given, &its_driver, &its_device, &usable));
    REQUIRE(its_driver == driver && its_device == device && usable == *(list_t *)data);
    calls++;
}

static void owners(void) {
    list_t list;
    CHECK(lzrs_tracer_enable(tracer_of(LAUNCH, check_owner, NULL, &list), LZRS_MECHANISM_ANY, NULL));
    for (uint32_t index = 0; next_driver(index); index++) {
        list = new_immediate(IN_ORDER);
        TIMES(2) launch_with_arguments(function_of(driver, LAUNCH), list, new_kernel("tick"));
        wait_for(list);
    }
    printf("%ld\n", calls);
}

// Prints how many functions the tracer may miss, after the launch has been fetched from each driver.
static void third_driver(void) {
    lzrs_tracer_t *tracer = tracer_of(LAUNCH, count, NULL, NULL);
    CHECK(lzrs_tracer_enable(tracer, LZRS_MECHANISM_LAYER, NULL));
    for (uint32_t index = 0, unseen = 0; next_driver(index); index++) {
        void *function;
        CHECK(zeDriverGetExtensionFunctionAddress(driver, LAUNCH, &function));
        CHECK(lzrs_tracer_get_unseen(tracer, &unseen, NULL));
        printf("%u", unseen);
    }
}

static void print_record(const lzrs_record_t *it, void *timing) {
    EXPECT(lzrs_timing_destroy(*(lzrs_timing_t **)timing), ERROR_HANDLE_OBJECT_IN_USE, "in the callback");
    REQUIRE(it->device == device && it->context == context && it->append_start_ns <= it->append_end_ns);
    printf("%s %u %u %lu ", it->name, it->command, it->group_size[0], it->bytes);
    if (it->untimed_code)
        puts(it->untimed_code);
    else
        printf("%lu\n", (it->end_ns - it->start_ns + 500) / 1000);
    calls = it->append_id;
}

static void timing(void) {
    lzrs_timing_t *timing;
    char from[64] = {0}, to[64];
    CHECK(lzrs_timing_create(LZRS_MECHANISM_ANY, print_record, &timing, &timing, NULL));
    set_up();
    list_t list = new_immediate(IN_ORDER);
    ze_kernel_handle_t kernel = new_kernel("tick");
    launch_with_arguments(function_of(driver, LAUNCH), list, kernel);
    CHECK(lzrs_timing_flush(timing, PATIENCE));
    REQUIRE(calls != 0 && calls == lzrs_append_id());
    event_t never = new_event(PLAIN);
    CHECK(zeCommandListAppendMemoryCopy(list, to, from, sizeof to, NULL, 1, &never));
    EXPECT(lzrs_timing_flush(timing, 0), NOT_READY, "in flight");
    CHECK(lzrs_timing_destroy(timing));
    CHECK(zeEventHostSignal(never));
    launch(list, kernel, NULL, NULL);
    wait_for(list);
}

static void fail_again(void) { EXPECT(lzrs_tracer_disable(NULL), ERROR_INVALID_NULL_HANDLE, "lzrs_tracer_disable"); }
static void call_pointer(int status, void *function) {
    ze_api_version_t version;
    REQUIRE(((ze_pfnDriverGetApiVersion_t)*(lzrs_function_t *)function)(driver, &version) == ZE_RESULT_ERROR_UNINITIALIZED);
}

static void exit_handlers(void) {
    static lzrs_function_t function;
    EXPECT(lzrs_tracer_create(NULL), ERROR_INVALID_NULL_POINTER, "lzrs_tracer_create");
    set_up();
    atexit(fail_again), atexit(fail_again), on_exit(call_pointer, &function);
    function = function_of(driver, "zeDriverGetApiVersion");
}

static void ask_for_owner(ze_driver_get_params_t *params, ze_result_t result, void *data, void **state) {
    EXPECT(lzrs_get_owner(driver, NULL, NULL, NULL), ERROR_UNINITIALIZED, "inside the initialisation");
    calls++;
}

// The library's own zeDriverGet runs the callback of a zelTracer.
static void called_while_it_loads(void) {
    zel_tracer_desc_t desc = {.pUserData = &desc};
    zel_tracer_handle_t tracer;
    ze_callbacks_t table = {.Driver.pfnGetCb = ask_for_owner};
    set_up();
    CHECK(zelTracerCreate(&desc, &tracer));
    CHECK(zelTracerSetEpilogues(tracer, &table));
    CHECK(zelTracerSetEnabled(tracer, 1));
    function_of(driver, "zeMemFree");
    REQUIRE(calls > 0);
    CHECK(lzrs_get_owner(driver, NULL, NULL, NULL));
}

#define CASE(name) {#name, name}
static const case_t CASES[] = {
    CASE(routes), CASE(facts), CASE(no_loader), CASE(wrong_arguments), CASE(mechanisms), CASE(switched_off), CASE(owners), CASE(third_driver), CASE(timing),
    CASE(exit_handlers), CASE(called_while_it_loads), {0},
};

int main(int argc, char **argv) {
    run_case(CASES, argc, argv);
    return 0;
}
