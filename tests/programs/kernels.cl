// The kernels of execute.c.
typedef struct { char tag; long add; global int *to; short scales[3]; } job;

int __attribute__((overloadable)) __spirv_SpecConstant(int, int);
long __attribute__((overloadable)) __spirv_SpecConstant(int, long);
bool __attribute__((overloadable)) __spirv_SpecConstant(int, bool);

global int counter = 7;

kernel void empty() {}

kernel void add(global int *data, int amount) { data[get_global_id(0)] += amount; }

kernel void scale(global int *data, int factor) { data[get_global_id(0)] *= factor; }

// Each group sums its part through local memory.
kernel void mixed(global int *from, local int *part, job job, float3 weights) {
    part[get_local_id(0)] = from[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) > 0) return;
    int sum = 0;
    for (size_t i = 0; i < get_local_size(0); i++) sum += part[i];
    job.to[get_group_id(0)] = sum * job.scales[2] + job.add + job.tag + (int)weights.z;
}

__attribute__((reqd_work_group_size(2, 3, 1))) kernel void places(global int *to) {
    to[get_global_linear_id()] = get_global_id(0) + 100 * get_global_id(1) + 10000 * get_global_id(2);
}

kernel void subgroups(global int *to) { to[get_global_id(0)] = sub_group_reduce_add(1); }

kernel void constants(global long *to) {
    to[0] = __spirv_SpecConstant(1, 10);
    to[1] = __spirv_SpecConstant(2, 20L);
    to[2] = __spirv_SpecConstant(3, false);
}

kernel void count() { printf("counter is %d\n", ++counter); }

kernel void churn(global uint *to, uint rounds) {
    uint state = 1;
    for (uint i = 0; i < rounds; i++) state = (state ^ state >> 7) * 69069 + i;
    *to = state;
}

__attribute__((intel_reqd_sub_group_size(16))) kernel void sixteen() {}

kernel void spin(volatile global int *data) {
    data[1] = 1;
    while (!data[0]) {}
}
