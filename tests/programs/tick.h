// kernel void tick() {}
static const uint32_t SPIRV[] = {
    0x07230203, 0x00010000, 0, 5, 0,
    0x00020011, 4, 0x00020011, 6,      // OpCapability Addresses, Kernel
    0x0003000e, 2, 2,                  // OpMemoryModel Physical64 OpenCL
    0x0005000f, 6, 3, 0x6b636974, 0,   // OpEntryPoint Kernel %3 "tick"
    0x00020013, 1, 0x00030021, 2, 1,   // %1 = OpTypeVoid, %2 = OpTypeFunction %1
    0x00050036, 1, 3, 0, 2,            // %3 = OpFunction
    0x000200f8, 4, 0x000100fd, 0x00010038,
};
static const ze_group_count_t GROUPS = {1, 1, 1};
