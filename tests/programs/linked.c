// Prints what linked.rs must print.
#include <stdbool.h>
#include <stdio.h>

#include <loader/ze_loader.h>

int main(void) {
    uint32_t count = 1;
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    zel_component_version_t loader;
    ze_device_ip_version_ext_t ip = {.stype = ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT};
    ze_device_properties_t props = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, .pNext = &ip};
    if (zeInit(ZE_INIT_FLAG_GPU_ONLY) || zelGetLoaderVersion(&loader) ||
        zeDriverGet(&count, &driver) || zeDeviceGet(driver, &count, &device) ||
        zeDeviceGetProperties(device, &props))
        return 1;
    zel_version_t version = loader.component_lib_version;
    printf("loader %d.%d.%d\n%s\n", version.major, version.minor, version.patch, props.name);
    printf("vendor %x, %u slices, IP %x\n", props.vendorId, props.numSlices, ip.ipVersion);
}
