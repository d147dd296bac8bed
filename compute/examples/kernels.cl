// The kernels of the examples. This gives kernels.spv:
//   ocloc compile -file kernels.cl -device pvc -spv_only -output_no_suffix

kernel void saxpy(float a, global const float *x, global float *y, uint n) {
    size_t i = get_global_id(0);
    if (i < n)
        y[i] += a * x[i];
}

// Adds 1 to each value, `steps` times over, so that it takes a while.
kernel void count_up(global float *values, uint steps) {
    float value = values[get_global_id(0)];
    for (uint step = 0; step < steps; step++)
        value += 1.0f;
    values[get_global_id(0)] = value;
}
