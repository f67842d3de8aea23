// The workloads in OpenCL C, written to be fast: restrict, fixed tile and group sizes, rsqrt,
// unrolled loops and the built-in group reduction. Dimension 0 moves fastest. Whether INDEX is
// better as int or as long varies by kernel and device, so both are built and the faster is kept.
#define IN global const float *restrict
#define OUT global float *restrict
#define INTS global const int *restrict
#define TILE 16

kernel void triad(IN a, IN b, float s, OUT out) {
    INDEX i = get_global_id(0);
    out[i] = a[i] + s * b[i];
}

kernel void black_scholes(IN price, IN strike, IN years, float rate, float volatility, OUT out) {
    INDEX i = get_global_id(0);
    float spread = volatility * sqrt(years[i]);
    float d1 = (log(price[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
    float n1 = 0.5f + 0.5f * erf(d1 * 0.70710678f), n2 = 0.5f + 0.5f * erf((d1 - spread) * 0.70710678f);
    out[i] = price[i] * n1 - strike[i] * exp(-rate * years[i]) * n2;
}

kernel void stencil(IN a, OUT out, int h, int w) {
    INDEX j = get_global_id(0), i = get_global_id(1), at = i * w + j;
    if (i > 0 && i < h - 1 && j > 0 && j < w - 1)
        out[at] = 0.25f * (a[at - w] + a[at + w] + a[at - 1] + a[at + 1]);
}

kernel void convolution(IN x, IN weights, OUT out, int taps) {
    INDEX i = get_global_id(0);
    float total = 0;
    for (INDEX k = 0; k < taps; k++) total += x[i + k] * weights[k];
    out[i] = total;
}

kernel void nbody(IN position, IN mass, OUT out, int n) {
    INDEX i = get_global_id(0);
    float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2], ax = 0, ay = 0, az = 0;
    for (INDEX j = 0; j < n; j++) {
        float dx = position[3 * j] - x, dy = position[3 * j + 1] - y, dz = position[3 * j + 2] - z;
        float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = mass[j] * inverse * inverse * inverse;
        ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

kernel void pairwise(IN points, OUT out, int n, int dimensions) {
    INDEX j = get_global_id(0), i = get_global_id(1);
    float total = 0;
    for (INDEX k = 0; k < dimensions; k++) {
        float d = points[i * dimensions + k] - points[j * dimensions + k];
        total += d * d;
    }
    out[i * n + j] = sqrt(total);
}

kernel __attribute__((reqd_work_group_size(TILE, TILE, 1))) void matmul(IN a, IN b, OUT out, int n) {
    local float tile_a[TILE][TILE], tile_b[TILE][TILE];
    INDEX column = get_global_id(0), row = get_global_id(1), c = get_local_id(0), r = get_local_id(1);
    float total = 0;
    for (INDEX start = 0; start < n; start += TILE) {
        tile_a[r][c] = a[row * n + start + c];
        tile_b[r][c] = b[(start + r) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (INDEX k = 0; k < TILE; k++) total += tile_a[r][k] * tile_b[k][c];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * n + column] = total;
}

kernel __attribute__((reqd_work_group_size(256, 1, 1))) void reduction(IN x, OUT out) {
    float total = work_group_reduce_add(x[get_global_id(0)]);
    if (get_local_id(0) == 0) out[get_group_id(0)] = total;
}

kernel void histogram(IN x, global int *out, int bins) {
    atomic_add(out + (int)(x[get_global_id(0)] * bins), 1);
}

kernel void mandelbrot(float step, global int *restrict out, int w) {
    INDEX j = get_global_id(0), i = get_global_id(1);
    int count = 0;
    float cx = j * step - 2.0f, cy = i * step - 1.5f, x = 0, y = 0;
    for (; count < 100 && x * x + y * y < 4.0f; count++) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
    }
    out[i * w + j] = count;
}

kernel void spmv(INTS starts, INTS columns, IN values, IN x, OUT out) {
    INDEX row = get_global_id(0);
    float total = 0;
    for (INDEX k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
    out[row] = total;
}

kernel void boltzmann(IN f, float omega, OUT out, int h, int w) {
    const int ex[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, ey[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    const float weights[9] = {4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};
    INDEX x = get_global_id(0) + 1, y = get_global_id(1) + 1;
    float arrived[9], density = 0, ux = 0, uy = 0;
#pragma unroll
    for (INDEX q = 0; q < 9; q++) {
        arrived[q] = f[(q * h + y - ey[q]) * w + x - ex[q]];
        density += arrived[q], ux += ex[q] * arrived[q], uy += ey[q] * arrived[q];
    }
    ux /= density, uy /= density;
#pragma unroll
    for (INDEX q = 0; q < 9; q++) {
        float along = 3.0f * (ex[q] * ux + ey[q] * uy);
        float settled = weights[q] * density * (1.0f + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
        out[(q * h + y) * w + x] = arrived[q] + omega * (settled - arrived[q]);
    }
}
