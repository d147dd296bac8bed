// Prints the nanoseconds that an empty kernel takes, through Level Zero or through OpenCL directly.
// `PROGRAM ze|cl COUNT EVERY` waits after every EVERY launches.
#include "cases.h"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static list_t list;
static ze_kernel_handle_t kernel;
static cl_command_queue cl_queue;
static cl_kernel cl_tick;

static void ze_launch(void) { launch(list, kernel, NULL, NULL); }
static void ze_wait(void) { CHECK(zeCommandListHostSynchronize(list, UINT64_MAX)); }
static void cl_launch(void) { CHECK(clEnqueueNDRangeKernel(cl_queue, cl_tick, 1, NULL, &(size_t){1}, &(size_t){1}, 0, NULL, NULL)); }
static void cl_wait(void) { CHECK(clFinish(cl_queue)); }

static void measure(void (*launch)(void), void (*wait)(void)) {
    // The first launch may compile.
    launch();
    wait();
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    TIMES(numbers[0]) {
        launch();
        if ((i + 1) % numbers[1] == 0) wait();
    }
    wait();
    printf("%f\n", (double)(clock_ns(CLOCK_MONOTONIC) - start) / numbers[0]);
}

static void through_level_zero(void) {
    set_up();
    list = new_immediate(IN_ORDER);
    kernel = new_kernel("tick");
    measure(ze_launch, ze_wait);
}

// It asks for no event and no profiling, which the driver needs for its times.
static void through_opencl(void) {
    cl_platform_id platform;
    cl_device_id device;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_program program = clCreateProgramWithIL(context, SPIRV, sizeof SPIRV, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_tick = clCreateKernel(program, "tick", NULL);
    measure(cl_launch, cl_wait);
}

int main(int argc, char **argv) {
    static const case_t cases[] = {{"ze", through_level_zero}, {"cl", through_opencl}, {0}};
    run_case(cases, argc, argv);
}
