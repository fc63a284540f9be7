// The method and step control of examples/ode.py for van der Pol's oscillator, as a plain kernel.
struct State {
  double x, v;
};

__device__ State operator+(State a, State b) { return {a.x + b.x, a.v + b.v}; }
__device__ State operator*(double by, State a) { return {by * a.x, by * a.v}; }

__device__ State slope(State y, double mu) { return {y.v, mu * (1 - y.x * y.x) * y.v - y.x}; }

__device__ float2 tolerances_at(State y, float rtol, float atol) {
  return {atol + rtol * fabsf(float(y.x)), atol + rtol * fabsf(float(y.v))};
}

__device__ float mean_square(State values, float2 tolerances) {
  const float x = float(values.x) / tolerances.x, v = float(values.v) / tolerances.y;
  return (x * x + v * v) / 2;
}

extern "C" __global__ void plain(unsigned count, const double* mus, double end, float rtol, float atol, State* out,
                                 unsigned* out_steps) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  const double mu = mus[row];
  State y = {2, 0}, k1 = slope(y, mu);
  float2 before = tolerances_at(y, rtol, atol);
  double t = 0, h = 0.01f * sqrtf(mean_square(y, before) / mean_square(k1, before));
  unsigned steps = 0;
  while (t < end) {
    ++steps;
    if (h > end - t) h = end - t;
    const State k2 = slope(y + h * (1. / 5 * k1), mu);
    const State k3 = slope(y + h * (3. / 40 * k1 + 9. / 40 * k2), mu);
    const State k4 = slope(y + h * (44. / 45 * k1 + -56. / 15 * k2 + 32. / 9 * k3), mu);
    const State k5 =
        slope(y + h * (19372. / 6561 * k1 + -25360. / 2187 * k2 + 64448. / 6561 * k3 + -212. / 729 * k4), mu);
    const State k6 = slope(
        y + h * (9017. / 3168 * k1 + -355. / 33 * k2 + 46732. / 5247 * k3 + 49. / 176 * k4 + -5103. / 18656 * k5), mu);
    const State next =
        y + h * (35. / 384 * k1 + 500. / 1113 * k3 + 125. / 192 * k4 + -2187. / 6784 * k5 + 11. / 84 * k6);
    const State k7 = slope(next, mu);
    const State errors = h * (71. / 57600 * k1 + -71. / 16695 * k3 + 71. / 1920 * k4 + -17253. / 339200 * k5 +
                              22. / 525 * k6 + -1. / 40 * k7);
    const float2 after = tolerances_at(next, rtol, atol);
    const float error = mean_square(errors, {fmaxf(before.x, after.x), fmaxf(before.y, after.y)});
    if (error <= 1) t += h, y = next, k1 = k7, before = after;
    h *= fminf(10.f, fmaxf(.2f, .9f * powf(error + 1e-20f, -.1f)));
  }
  out[row] = y;
  out_steps[row] = steps;
}
