// A program that is linked to no loader. Its arguments say what to open and to call, in order.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ze_api.h>

#define CALL(function, ...) ((__typeof__(function) *)dlsym(loader, #function))(__VA_ARGS__)

static void *loader, *earlier;
static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;

static void open_loader(const char *file, int flags) {
    earlier = loader;
    if ((loader = dlopen(file, RTLD_NOW | flags))) return;
    puts(dlerror());
    exit(1);
}

// Prints "works" after exactly one zeContextGetStatus.
static void use(void) {
    ze_context_desc_t desc = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    uint32_t one = 1;
    ze_result_t result = CALL(zeInit, 0);
    if (!result) result = CALL(zeDriverGet, &one, &driver);
    if (!result) result = CALL(zeDeviceGet, driver, &one, &device);
    if (!result) result = CALL(zeContextCreate, driver, &desc, &context);
    if (!result) result = CALL(zeContextGetStatus, context);
    printf(result ? "fails with %#x\n" : "works\n", result);
}

static void append(void) {
    ze_command_queue_desc_t queue = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    ze_host_mem_alloc_desc_t host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_command_list_handle_t list;
    char *memory;
    if (CALL(zeCommandListCreateImmediate, context, device, &queue, &list) ||
        CALL(zeMemAllocHost, context, &host, 128, 0, (void **)&memory) ||
        CALL(zeCommandListAppendMemoryCopy, list, memory, memory + 64, 64, NULL, 0, NULL))
        exit(1);
}

// Calls three functions that driver 24.35 lacks, as far as the loader has them.
static void ask_for_newer(void) {
    ze_init_driver_type_desc_t desc = {ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC, NULL, ZE_INIT_DRIVER_TYPE_FLAG_GPU};
    uint32_t count = 0;
    if (dlsym(loader, "zeDeviceSynchronize")) printf("%#x\n", CALL(zeDeviceSynchronize, device));
    if (dlsym(loader, "zeDriverGetDefaultContext")) printf("%p\n", (void *)CALL(zeDriverGetDefaultContext, driver));
    if (dlsym(loader, "zeInitDrivers")) printf("%#x\n", CALL(zeInitDrivers, &count, NULL, &desc));
}

static int print_part(struct dl_phdr_info *library, size_t size, void *unused) {
    char path[4096];
    if (realpath(library->dlpi_name, path) && strstr(path, "/libze_") && strstr(path, ".so.1")) puts(path);
    return 0;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    for (char **word = argv + 1; *word; word++) {
        void *other = earlier, *address;
        if (!strcmp(*word, "open")) open_loader(*++word, RTLD_LOCAL);
        else if (!strcmp(*word, "global")) open_loader(*++word, RTLD_GLOBAL);
        else if (!strcmp(*word, "deep")) open_loader(*++word, RTLD_DEEPBIND);
        else if (!strcmp(*word, "swap")) earlier = loader, loader = other;
        else if (!strcmp(*word, "close")) dlclose(loader);
        else if (!strcmp(*word, "use")) use();
        else if (!strcmp(*word, "append")) append();
        else if (!strcmp(*word, "newer")) ask_for_newer();
        else if (!strcmp(*word, "parts")) dl_iterate_phdr(print_part, NULL);
        else if (!strcmp(*word, "put")) putenv(*++word);
        else if (!strcmp(*word, "clear")) clearenv();
        else if (!strcmp(*word, "misuse")) printf("%#x\n", CALL(zeDeviceGetMemoryAccessProperties, device, NULL));
        else if (!strcmp(*word, "call")) printf("%#x\n", ((int (*)(void *, void *, void *))dlsym(loader, *++word))(0, 0, 0));
        else if (!strcmp(*word, "fetch")) printf("%#x\n", CALL(zeDriverGetExtensionFunctionAddress, driver, *++word, &address));
        else return 2;
    }
    return 0;
}
