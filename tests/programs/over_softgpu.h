// For a driver that replaces a few functions of the software driver. It is linked to that driver,
// so the loader finds every other table there.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <ze_ddi.h>

// In a table's getter, has the software driver fill the table.
#define FILL(version, table) ((ze_result_t(*)(ze_api_version_t, void *))dlsym(RTLD_NEXT, __func__))(version, table)
