#define RADIUS 4

__kernel void blur(__global const float *in, __global float *out, const int n) {
    const int i = get_global_id(0);
    float sum = 0.0f;
    for (int offset = -RADIUS; offset <= RADIUS; offset++) {
        sum += in[clamp(i + offset, 0, n - 1)];
    }
    out[i] = sum / (2 * RADIUS + 1);
}

__kernel void activate(__global const float *in, __global float *out) {
    const int i = get_global_id(0);
    out[i] = in[i] / (1.0f + exp(-in[i]));
}
