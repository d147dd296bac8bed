// An OpenCL library over another, which it is linked to. It tells of each build on stderr.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

// The slot of clBuildProgram in the dispatch table of cl_khr_icd.
enum { BUILD = 30 };

static int (*build)(void *, unsigned, void *, const char *, void *, void *);

static int tell(void *program, unsigned count, void *devices, const char *options, void *callback, void *data) {
    fprintf(stderr, "clBuildProgram: %s\n", options);
    return build(program, count, devices, options, callback, data);
}

int clGetPlatformIDs(unsigned room, void ****platforms, unsigned *count) {
    int (*next)(unsigned, void ****, unsigned *) = dlsym(RTLD_NEXT, "clGetPlatformIDs");
    int status = next(room, platforms, count);
    void **slot = *platforms[0] + BUILD;
    mprotect((void *)((uintptr_t)slot & -4096), 4096, PROT_READ | PROT_WRITE);
    build = *slot;
    *slot = tell;
    return status;
}
