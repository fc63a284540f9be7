// Hand-written CUDA to measure gpuqueue against: each workload under a plain kernel, under a persistent
// kernel with a fixed burst, and under the plain kernel on input already sorted by length.
using u32 = unsigned int;
using u64 = unsigned long long;
constexpr u32 kAllLanes = 0xffffffffu;
#define FN __device__ __forceinline__
#ifdef RECIPROCALS  // as gpuqueue's fastmath does, and NVRTC's does not for a double
#define FIFTH(x) ((x) * .2)
#else
#define FIFTH(x) ((x) / 5)
#endif

FN u32 mix(u32 x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  x = (x ^ x >> 15) * 0x846ca68bu;
  return x ^ x >> 16;
}
FN float uniform(u32 x) { return ((mix(x) >> 8) + 0.5f) * (1.0f / 16777216.0f); }
FN double stiffness(u32 i) { return 0.1f * __expf(6.907755f * uniform(i)); }
FN double force(double mu, double x, double v) { return mu * (1 - x * x) * v - x; }

struct Escape {
  float x, y, a, b;
  u32 n;
  FN void start(u32 i) { a = uniform(2 * i) * 3 - 2, b = uniform(2 * i + 1) * 3 - 1.5f, x = y = 0, n = 0; }
  FN bool step() {
    if (!(n < 4096 && fmaf(x, x, y * y) <= 4)) return false;
    const float next_x = fmaf(x, x, fmaf(-y, y, a));
    y = fmaf(x + x, y, b), x = next_x, ++n;
    return true;
  }
};

struct Collatz {
  u64 value;
  u32 n;
  FN void start(u32 i) { value = u64(mix(i)) + 2, n = 0; }
  FN bool step() {
    value = value & 1 ? 3 * value + 1 : value >> 1, ++n;
    return value != 1;
  }
};

struct Photon {
  float depth, direction;
  u32 state, n;
  FN float draw() { return uniform(state = state * 747796405u + 2891336453u); }
  FN void start(u32 i) { state = mix(i), depth = 0, direction = 1, n = 0; }
  FN bool step() {
    ++n;
    depth -= direction * __logf(draw());
    if (depth < 0 || draw() > 0.99f) return false;
    const float g = 0.75f, t = __fdividef(1 - g * g, 1 - g + 2 * g * draw());
    const float cosine = fminf(1.f, fmaxf(-1.f, (1 + g * g - t * t) / (2 * g)));
    const float sines = sqrtf(fmaxf(0.f, (1 - direction * direction) * (1 - cosine * cosine)));
    direction = fmaf(direction, cosine, sines * __cosf(6.2831853f * draw()));
    return true;
  }
};

struct VanDerPol {
  double x, v, t, h, mu;
  u32 n;
  FN void start(u32 i) { mu = stiffness(i), x = 2, v = t = 0, h = 1e-3, n = 0; }
  FN bool step() {
    ++n, h = fmin(h, 20 - t);
    const double a1 = v, b1 = force(mu, x, v);
    const double a2 = v + .5 * h * b1, b2 = force(mu, x + .5 * h * a1, a2);
    const double a3 = v + .75 * h * b2, b3 = force(mu, x + .75 * h * a2, a3);
    const double p = x + h * (2. / 9 * a1 + 1. / 3 * a2 + 4. / 9 * a3);
    const double q = v + h * (2. / 9 * b1 + 1. / 3 * b2 + 4. / 9 * b3);
    const double error_x = h * (-5. / 72 * a1 + 1. / 12 * a2 + 1. / 9 * a3 - .125 * q);
    const double error_v = h * (-5. / 72 * b1 + 1. / 12 * b2 + 1. / 9 * b3 - .125 * force(mu, p, q));
    const float error = fmaxf(fabsf(error_x), fabsf(error_v)) * 1e4f;
    if (error <= 1) x = p, v = q, t += h;
    h *= fminf(5.f, fmaxf(.2f, .9f * __powf(error + 1e-9f, -1.f / 3)));
    return t < 20;
  }
};

struct Dopri5 {
  double x, v, b1, t, h, mu;
  u32 n;
  FN void start(u32 i) { mu = stiffness(i), x = 2, v = t = 0, b1 = force(mu, x, v), h = 1e-3, n = 0; }
  FN float scaled_error(double k1, double k3, double k4, double k5, double k6, double k7, double from, double to) {
    const double slope =
        71. / 57600 * k1 - 71. / 16695 * k3 + 71. / 1920 * k4 - 17253. / 339200 * k5 + 22. / 525 * k6 - .025 * k7;
    return float(h * slope) / (1e-6f + 1e-6f * float(fmax(fabs(from), fabs(to))));
  }
  FN bool step() {
    ++n, h = fmin(h, 20 - t);
    const double a1 = v, a2 = v + h * (FIFTH(b1)), b2 = force(mu, x + h * (FIFTH(a1)), a2);
    const double a3 = v + h * (3. / 40 * b1 + 9. / 40 * b2), b3 = force(mu, x + h * (3. / 40 * a1 + 9. / 40 * a2), a3);
#define STAGE4(k) (44. / 45 * k##1 - 56. / 15 * k##2 + 32. / 9 * k##3)
#define STAGE5(k) (19372. / 6561 * k##1 - 25360. / 2187 * k##2 + 64448. / 6561 * k##3 - 212. / 729 * k##4)
#define STAGE6(k) (9017. / 3168 * k##1 - 355. / 33 * k##2 + 46732. / 5247 * k##3 + 49. / 176 * k##4 - 5103. / 18656 * k##5)
#define STAGE7(k) (35. / 384 * k##1 + 500. / 1113 * k##3 + 125. / 192 * k##4 - 2187. / 6784 * k##5 + 11. / 84 * k##6)
    const double a4 = v + h * STAGE4(b), b4 = force(mu, x + h * STAGE4(a), a4);
    const double a5 = v + h * STAGE5(b), b5 = force(mu, x + h * STAGE5(a), a5);
    const double a6 = v + h * STAGE6(b), b6 = force(mu, x + h * STAGE6(a), a6);
    const double p = x + h * STAGE7(a), q = v + h * STAGE7(b), b7 = force(mu, p, q);
    const float error_x = scaled_error(a1, a3, a4, a5, a6, q, x, p), error_v = scaled_error(b1, b3, b4, b5, b6, b7, v, q);
    const float error = .5f * (error_x * error_x + error_v * error_v);
    if (error <= 1) x = p, v = q, b1 = b7, t += h;
    h *= fminf(10.f, fmaxf(.2f, .9f * __powf(error + 1e-20f, -.1f)));
    return t < 20;
  }
};

struct Even {
  u32 n, rounds;
  FN void start(u32 i) { n = i, rounds = 0; }
  FN bool step() {
    n = mix(n);
    return ++rounds < 256;
  }
};

struct Halving {
  u32 value, n;
  FN void start(u32 i) { value = i, n = 0; }
  FN bool step() {
    const bool odd = value & 1;
    value >>= 1, ++n;
    return odd;
  }
};

template <class Work> FN u32 run_to_end(u32 i) {
  Work work;
  work.start(i);
  while (work.step()) {}
  return work.n;
}

template <class Work> __global__ void plain(u32 count, u32* out) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = run_to_end<Work>(i);
}

template <class Work> __global__ void sorted(u32 count, u32* out, const u32* order) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = run_to_end<Work>(order[i]);
}

template <class Work, int kBurst> __global__ void burst(u32 count, u32* out, u32* cursor, u32 claim, u32 max_idle) {
  const u32 lane = threadIdx.x % 32;
  Work work;
  u32 item, next = 0, end = 0;
  bool busy = false, dry = false;
  for (;;) {
    const u32 idle = __ballot_sync(kAllLanes, !busy);
    if (__popc(idle) > max_idle) {
      if (next == end && !dry) {
        if (lane == 0) next = atomicAdd(cursor, claim);
        next = min(__shfl_sync(kAllLanes, next, 0), count);
        end = min(next + claim, count);
        dry = next == end;
      }
      if (dry && idle == kAllLanes) return;
      const u32 mine = next + __popc(idle & ((1u << lane) - 1));
      if (!busy && mine < end) work.start(item = mine), busy = true;
      next = min(next + __popc(idle), end);
    }
    if (busy) {
#pragma unroll 8
      for (int step = 0; step < kBurst; ++step) {
        if (!work.step()) {
          busy = false;
          break;
        }
      }
      if (!busy) out[item] = work.n;
    }
  }
}

// One ping-pong pass, for a loop on the host to launch.
extern "C" __global__ void one_pass(const u32* in, u32 size, u32* out, u32* out_size) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) out[atomicAdd(out_size, 1)] = in[i] + 1;
}

// examples/orbits.py, as a plain kernel.
extern "C" __global__ void plain_orbits(u32 count, double* out, const double* q, const double* e, const double* days) {
  const u32 i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const auto gravity = [](double x, double y) {
    const double r2 = x * x + y * y, pull = -1 / (r2 * sqrt(r2));
    return double2{pull * x, pull * y};
  };
  double x = q[i], y = 0, vx = 0, vy = sqrt((1 + e[i]) / x), r = x;
  for (double left = 0.01720209895 * fabs(days[i]); left > 0;) {
    const double h = fmin(left, 0.01 * r * sqrt(r));
    const double2 a1 = gravity(x, y);
    const double2 a2 = gravity(x + h / 2 * vx + h * h / 8 * a1.x, y + h / 2 * vy + h * h / 8 * a1.y);
    const double2 a3 = gravity(x + h * vx + h * h / 2 * a2.x, y + h * vy + h * h / 2 * a2.y);
    x += h * vx + h * h / 6 * (a1.x + 2 * a2.x), y += h * vy + h * h / 6 * (a1.y + 2 * a2.y);
    vx += h / 6 * (a1.x + 4 * a2.x + a3.x), vy += h / 6 * (a1.y + 4 * a2.y + a3.y);
    r = sqrt(x * x + y * y), left -= h;
  }
  out[i] = r;
}
