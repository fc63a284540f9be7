// Adaptive Simpson quadrature as a plain kernel: a thread to an integral, and a stack that is kept by hand.
// The left half stays in registers, so a split costs one push and one pop.
constexpr int kMostDepth = 40;

struct Interval {
  double a, b, fa, fm, fb, whole, tolerance;
  int depth;
};

template <class Integrand> __device__ double integrate(Integrand f, double tolerance) {
  Interval stack[kMostDepth];
  int top = 0;
  const double f0 = f(0.0), half = f(0.5), f1 = f(1.0);
  Interval at = {0, 1, f0, half, f1, (f0 + 4 * half + f1) * (1. / 6), tolerance, kMostDepth};
  double sum = 0;
  for (;;) {
    const double m = 0.5 * (at.a + at.b), fl = f(0.5 * (at.a + m)), fr = f(0.5 * (m + at.b));
    const double left = (m - at.a) * (1. / 6) * (at.fa + 4 * fl + at.fm);
    const double right = (at.b - m) * (1. / 6) * (at.fm + 4 * fr + at.fb);
    const double error = left + right - at.whole;
    if (at.depth == 0 || fabs(error) <= 15 * at.tolerance) {
      sum += left + right + error * (1. / 15);
      if (top == 0) return sum;
      at = stack[--top];
    } else {
      stack[top++] = {m, at.b, at.fm, fr, at.fb, right, 0.5 * at.tolerance, at.depth - 1};
      at = {at.a, m, at.fa, fl, at.fm, left, 0.5 * at.tolerance, at.depth - 1};
    }
  }
}

extern "C" __global__ void peak(unsigned count, const double* widths, const double* tolerances, double* out) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  const double width = widths[row];
  out[row] = integrate([=](double x) { return width / ((x - 0.3) * (x - 0.3) + width * width); }, tolerances[row]);
}

extern "C" __global__ void wave(unsigned count, const double* rates, const double* tolerances, double* out) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  const double rate = rates[row];
  out[row] = integrate([=](double x) { return exp(-x) * sin(rate * x); }, tolerances[row]);
}
