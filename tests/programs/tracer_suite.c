// What tools rely on in zelTracer, or with ZET defined in zetTracerExp. Each case checks itself, and prints what it saw.
#include "cases.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#ifdef ZET
#include <zet_api.h>
typedef zet_tracer_exp_handle_t tracer_t;
typedef zet_tracer_exp_desc_t tracer_desc_t;
#define TRACER(name) zetTracerExp##name
#define CREATE(desc, out) zetTracerExpCreate(context, desc, out)
#else
#include <layers/zel_tracing_api.h>
#include <layers/zel_tracing_register_cb.h>
#include <loader/ze_loader.h>
#include <zer_api.h>
#include <zes_api.h>
typedef zel_tracer_handle_t tracer_t;
typedef zel_tracer_desc_t tracer_desc_t;
#define TRACER(name) zelTracer##name
#define CREATE(desc, out) zelTracerCreate(desc, out)
#endif

#define EXPECT(call, name) REQUIRE((call) == ZE_RESULT_##name)
#define CALLBACK(name) static void name(ze_driver_get_api_version_params_t *params, ze_result_t result, void *data, void **state)

typedef ze_pfnDriverGetApiVersionCb_t callback_t;

static char notes[4096];
static tracer_t tracers[3];
static sem_t entered;
static atomic_long prologues, epilogues;

static void note(const char *first, const char *second) { sprintf(notes + strlen(notes), "%s%s ", first, second); }

static void expect_notes(const char *expected) {
    puts(notes);
    REQUIRE(strcmp(notes, expected) == 0);
    notes[0] = 0;
}

static void call(void) {
    ze_api_version_t version;
    CHECK(zeDriverGetApiVersion(driver, &version));
}

static void *call_on_thread(void *unused) { return call(), NULL; }

// Like PAPI, it writes only the user data of the descriptor.
static tracer_t create(const void *data) {
    tracer_desc_t desc;
    tracer_t tracer;
    memset(&desc, 0x5a, sizeof desc);
    desc.pUserData = (void *)data;
    CHECK(CREATE(&desc, &tracer));
    return tracer;
}

static tracer_t pair(const void *data, callback_t prologue, callback_t epilogue) {
    tracer_t tracer = create(data);
    ze_callbacks_t table = {.Driver.pfnGetApiVersionCb = prologue};
    CHECK(TRACER(SetPrologues)(tracer, &table));
    table.Driver.pfnGetApiVersionCb = epilogue;
    CHECK(TRACER(SetEpilogues)(tracer, &table));
    memset(&table, 0x5a, sizeof table);
    return tracer;
}

static tracer_t enabled(tracer_t tracer) { return CHECK(TRACER(SetEnabled)(tracer, 1)), tracer; }

static void end(tracer_t tracer) {
    CHECK(TRACER(SetEnabled)(tracer, 0));
    CHECK(TRACER(Destroy)(tracer));
}

CALLBACK(before) { note("P", data); }
CALLBACK(after) { note("E", data); }

static void order(void) {
    tracer_t one = pair("1", before, after), two = pair("2", before, NULL), three = pair("3", NULL, after);
    call();
    enabled(three), enabled(one), enabled(two), call();
    expect_notes("P1 P2 E3 E1 ");
    CHECK(TRACER(SetEnabled)(three, 0));
    call();
    expect_notes("P1 P2 E1 ");
    enabled(three), call();
    expect_notes("P1 P2 E1 E3 ");
    end(one), end(two), end(three), call();
    expect_notes("");
}

CALLBACK(leave_state) {
    REQUIRE(result == 0 && *state == NULL);
    *(void ***)data = state;
    *state = data;
}

CALLBACK(take_state) {
    REQUIRE(*state == data && *(void ***)data == state);
    note(result == ZE_RESULT_SUCCESS ? "own" : "failed", "");
}

static void state(void) {
    static void **places[2];
    enabled(pair(&places[0], leave_state, take_state)), call(), call();
    enabled(pair(&places[1], leave_state, take_state)), call();
    expect_notes("own own own own ");
}

static ze_api_version_t elsewhere;
CALLBACK(redirect) { *params->pversion = &elsewhere; }
CALLBACK(see_redirected) { note(*params->pversion == &elsewhere ? "redirected" : "original", elsewhere ? "+written" : ""); }

static void arguments(void) {
    ze_api_version_t given = 0;
    enabled(pair("", redirect, see_redirected));
    CHECK(zeDriverGetApiVersion(driver, &given));
    elsewhere = 0;
    enabled(pair("", see_redirected, NULL));
    CHECK(zeDriverGetApiVersion(driver, &given));
    REQUIRE(given == 0);
    expect_notes("redirected+written redirected redirected+written ");
}

static void after_query(ze_event_query_status_params_t *params, ze_result_t result, void *data, void **state) {
    note(result == ZE_RESULT_NOT_READY ? "not-ready" : "other", "");
}

static void result(void) {
    event_t event = new_event(PLAIN);
    ze_callbacks_t table = {.Event.pfnQueryStatusCb = after_query};
    tracer_t tracer = create("");
    CHECK(TRACER(SetEpilogues)(tracer, &table));
    enabled(tracer);
    EXPECT(zeEventQueryStatus(event), NOT_READY);
    expect_notes("not-ready ");
}

CALLBACK(call_again) { note("C", data), call(); }

static void calls_in_callbacks(void) {
    enabled(pair("1", call_again, call_again)), call();
    enabled(pair("2", before, after)), call();
    expect_notes("C1 C1 C1 P2 C1 E2 ");
}

CALLBACK(swap_others) {
    CHECK(TRACER(SetEnabled)(tracers[0], 0));
    CHECK(TRACER(SetEnabled)(tracers[1], 1));
}

static void set_is_fixed_at_the_start(void) {
    tracers[0] = pair("0", before, after), tracers[1] = pair("1", before, after);
    tracer_t swapper = enabled(pair("", swap_others, NULL));
    enabled(tracers[0]), call();
    end(swapper), call();
    expect_notes("P0 E0 P1 E1 ");
}

static void life_cycle(void) {
    ze_callbacks_t empty = {0};
    tracer_t tracer = enabled(enabled(pair("1", before, after)));
    EXPECT(TRACER(SetPrologues)(tracer, &empty), ERROR_INVALID_ARGUMENT);
    EXPECT(TRACER(SetEpilogues)(tracer, &empty), ERROR_INVALID_ARGUMENT);
    EXPECT(TRACER(Destroy)(tracer), ERROR_HANDLE_OBJECT_IN_USE);
    call();
    TIMES(2) CHECK(TRACER(SetEnabled)(tracer, 0));
    CHECK(TRACER(SetPrologues)(tracer, &empty));
    enabled(tracer), call();
    expect_notes("P1 E1 E1 ");
    end(tracer), end(create("never enabled")), end(enabled(create("no callback")));
}

CALLBACK(linger) { sem_post(&entered), usleep(200000); }

static void destroy_waits_for_calls(void) {
    pthread_t thread;
    tracer_t tracer = enabled(pair("1", linger, after));
    pthread_create(&thread, NULL, call_on_thread, NULL);
    sem_wait(&entered), end(tracer);
    expect_notes("E1 ");
    pthread_join(thread, NULL);
}

CALLBACK(count_prologue) { prologues++; }
CALLBACK(count_epilogue) { epilogues++; }

static void *come_and_go(void *unused) {
    TIMES(20) {
        tracer_t tracer = enabled(pair("", count_prologue, count_epilogue));
        call(), end(tracer);
    }
    return NULL;
}

static void threads(void) {
    pthread_t threads[3];
    TIMES(3) pthread_create(&threads[i], NULL, come_and_go, NULL);
    TIMES(3) pthread_join(threads[i], NULL);
    REQUIRE(prologues >= 60 && prologues == epilogues);
}

CALLBACK(wait_for_ever) { sem_post(&entered), pause(); }

static void cancelled_in_a_callback(void) {
    pthread_t thread;
    tracer_t tracer = enabled(pair("1", wait_for_ever, after));
    pthread_create(&thread, NULL, call_on_thread, NULL);
    sem_wait(&entered), pthread_cancel(thread), pthread_join(thread, NULL);
    end(tracer), enabled(pair("2", before, after));
    pthread_create(&thread, NULL, call_on_thread, NULL), pthread_join(thread, NULL);
    expect_notes("P2 E2 ");
}

#ifndef ZET
static void timestamps(ze_device_get_global_timestamps_params_t *params, ze_result_t result, void *data, void **state) { note("T", data); }

static void registers(void) {
    uint64_t host, ticks;
    ze_callbacks_t empty = {0};
    tracer_t tracer = create("1");
    CHECK(zelTracerDriverGetApiVersionRegisterCallback(tracer, ZEL_REGISTER_PROLOGUE, before));
    CHECK(zelTracerDriverGetApiVersionRegisterCallback(tracer, ZEL_REGISTER_EPILOGUE, after));
    CHECK(zelTracerDeviceGetGlobalTimestampsRegisterCallback(tracer, ZEL_REGISTER_PROLOGUE, timestamps));
    enabled(tracer), call();
    EXPECT(zelTracerDriverGetApiVersionRegisterCallback(tracer, ZEL_REGISTER_EPILOGUE, NULL), ERROR_INVALID_ARGUMENT);
    CHECK(zelTracerSetEnabled(tracer, 0));
    CHECK(zelTracerSetPrologues(tracer, &empty));
    enabled(tracer), call();
    CHECK(zeDeviceGetGlobalTimestamps(device, &host, &ticks));
    CHECK(zelTracerSetEnabled(tracer, 0));
    CHECK(zelTracerDriverGetApiVersionRegisterCallback(tracer, ZEL_REGISTER_EPILOGUE, NULL));
    enabled(tracer), call();
    expect_notes("P1 E1 E1 T1 ");
}

static void switched_on_late(void) {
    enabled(pair("1", before, after)), call();
    CHECK(zelEnableTracingLayer());
    call();
    CHECK(zelDisableTracingLayer());
    call();
    expect_notes("P1 E1 ");
}

static ze_context_handle_t returned;
static void after_context(zer_get_default_context_params_t *params, ze_context_handle_t result, void *data, void **state) { returned = result; }

static void returned_handle(void) {
    tracer_t tracer = create("");
    CHECK(zelTracerGetDefaultContextRegisterCallback(tracer, ZEL_REGISTER_EPILOGUE, after_context));
    enabled(tracer);
    ze_context_handle_t context = zerGetDefaultContext();
    REQUIRE(context && context == returned);
}

static void on_synchronize(ze_device_synchronize_params_t *params, ze_result_t result, void *data, void **state) { note("S", ""); }

// The loader fills its tables anew in each of these, with the empty slots as the layers left them.
static void missing_function(void) {
    tracer_t tracer = create("");
    CHECK(zelTracerDeviceSynchronizeRegisterCallback(tracer, ZEL_REGISTER_PROLOGUE, on_synchronize));
    enabled(tracer);
    EXPECT(zeDeviceSynchronize(device), ERROR_UNSUPPORTED_FEATURE);
    zesInit(0);
    EXPECT(zeDeviceSynchronize(device), ERROR_UNSUPPORTED_FEATURE);
    // A layer below that fills the empty slot makes the calls visible.
    expect_notes(numbers[0] ? "S S " : "");
}

// The name of a function that registers a callback comes in the environment.
static void newer_function(void) {
    ze_result_t (*newer)(tracer_t, zel_tracer_reg_t, callback_t) = dlsym(RTLD_DEFAULT, getenv("REGISTER"));
    EXPECT(newer(create(""), ZEL_REGISTER_PROLOGUE, before), ERROR_UNSUPPORTED_FEATURE);
    ze_result_t (*by_name)(tracer_t, ze_driver_handle_t, const char *, zel_tracer_reg_t, callback_t) =
        dlsym(RTLD_DEFAULT, "zelTracerDriverExtensionRegisterCallback");
    EXPECT(by_name(create(""), driver, "zexAny", ZEL_REGISTER_PROLOGUE, before), ERROR_UNSUPPORTED_FEATURE);
}
#endif

// Intel's tracers do not survive the rest.

CALLBACK(disable_and_enable) {
    CHECK(TRACER(SetEnabled)(tracers[0], 0));
    CHECK(TRACER(SetEnabled)(tracers[0], 1));
}

static void enabled_again_in_a_call(void) {
    tracers[0] = enabled(pair("1", disable_and_enable, after)), call(), call();
    expect_notes("E1 E1 ");
}

CALLBACK(destroy_self) { note("D", data), end(tracers[0]); }

static void destroyed_in_its_callback(void) {
    alarm(numbers[0]);
    tracers[0] = enabled(pair("1", destroy_self, after)), call(), call();
    expect_notes("D1 ");
}

static void before_wait(ze_event_host_synchronize_params_t *params, ze_result_t result, void *data, void **state) { sem_post(&entered); }
static void after_wait(ze_event_host_synchronize_params_t *params, ze_result_t result, void *data, void **state) { note("W", data); }
static void *wait_on_thread(void *event) { return CHECK(zeEventHostSynchronize(event, UINT64_MAX)), NULL; }

static void destroyed_beside_a_blocked_call(void) {
    pthread_t thread;
    event_t event = new_event(PLAIN);
    tracer_t other = enabled(pair("other", before, after)), own = create("own");
    ze_callbacks_t table = {.Event.pfnHostSynchronizeCb = before_wait};
    CHECK(TRACER(SetPrologues)(own, &table));
    table.Event.pfnHostSynchronizeCb = after_wait;
    CHECK(TRACER(SetEpilogues)(own, &table));
    enabled(own), alarm(numbers[0]);
    pthread_create(&thread, NULL, wait_on_thread, event);
    sem_wait(&entered), end(other), end(own);
    CHECK(zeEventHostSignal(event));
    pthread_join(thread, NULL);
    expect_notes("");
}

static void wrong_arguments(void) {
    tracer_desc_t desc = {0};
    tracer_t tracer = create("");
    EXPECT(CREATE(NULL, &tracer), ERROR_INVALID_NULL_POINTER);
    EXPECT(CREATE(&desc, NULL), ERROR_INVALID_NULL_POINTER);
    EXPECT(TRACER(SetPrologues)(tracer, NULL), ERROR_INVALID_NULL_POINTER);
    EXPECT(TRACER(SetEnabled)(NULL, 1), ERROR_INVALID_NULL_HANDLE);
    end(tracer);
    EXPECT(TRACER(Destroy)(tracer), ERROR_INVALID_ARGUMENT);
}

static void try_to_create(void) {
    tracer_desc_t desc = {.stype = 1, .pUserData = &desc};
    tracer_t tracer;
    printf("%#x\n", CREATE(&desc, &tracer));
}

// With several drivers: each has a tracer, and gets one call.
static void one_for_each_driver(void) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_driver_handle_t drivers[2];
    uint32_t count = 2;
    CHECK(zeDriverGet(&count, drivers));
    TIMES(count) CHECK(zeContextCreate(drivers[i], &desc, &context)), tracers[i] = enabled(pair(i ? "1" : "0", before, after));
    TIMES(count) driver = drivers[i], call();
    TIMES(count) end(tracers[i]);
    expect_notes("P0 E0 P1 E1 ");
}

static void *first_calls(void *unused) { return set_up(), enabled(pair("1", count_prologue, count_epilogue)), call(), NULL; }

// It runs in place of `set_up`. The number is of the KiB of stack.
static void small_stack(void) {
    pthread_t thread;
    pthread_attr_t small;
    CHECK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, numbers[0] * 1024);
    REQUIRE(pthread_create(&thread, &small, first_calls, NULL) == 0);
    pthread_join(thread, NULL);
    REQUIRE(prologues == 1 && epilogues == 1);
}

#define CASE(name) {#name, name}
static const case_t CASES[] = {
    CASE(order), CASE(state), CASE(arguments), CASE(result), CASE(calls_in_callbacks), CASE(set_is_fixed_at_the_start),
    CASE(life_cycle), CASE(destroy_waits_for_calls), CASE(threads), CASE(cancelled_in_a_callback),
#ifndef ZET
    CASE(registers), CASE(switched_on_late), CASE(returned_handle), CASE(missing_function), CASE(newer_function),
#endif
    CASE(enabled_again_in_a_call), CASE(destroyed_in_its_callback), CASE(destroyed_beside_a_blocked_call),
    CASE(wrong_arguments), CASE(try_to_create), CASE(one_for_each_driver), CASE(small_stack), {0},
};

int main(int argc, char **argv) {
    sem_init(&entered, 0, 0);
    if (argc < 2 || strcmp(argv[1], "small_stack") != 0) set_up();
    run_case(CASES, argc, argv);
    return 0;
}
