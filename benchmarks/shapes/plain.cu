// The functions of units.py as a CUDA programmer would write them: a thread to an item, with no checks.
using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

#define KERNEL extern "C" __global__ void
#define ROW_OR_RETURN                                      \
  const u32 row = blockIdx.x * blockDim.x + threadIdx.x; \
  if (row >= count) return

// Philox4x32-10. One block gives two uniform doubles.
__device__ __forceinline__ double2 uniform_pair(u32 row, u32 draw) {
  uint4 words = {draw, 0, row, 0};
  uint2 key = {7, 11};
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const u64 low = u64(words.x) * 0xD2511F53u, high = u64(words.z) * 0xCD9E8D57u;
    words = {u32(high >> 32) ^ words.y ^ key.x, u32(high), u32(low >> 32) ^ words.w ^ key.y, u32(low)};
    key = {key.x + 0x9E3779B9u, key.y + 0xBB67AE85u};
  }
  return {((u64(words.x) << 32 | words.y) >> 11) * 0x1p-53, ((u64(words.z) << 32 | words.w) >> 11) * 0x1p-53};
}

KERNEL bond_yield(u32 count, double* out, const double* prices, const double* coupons, const i64* all_periods) {
  ROW_OR_RETURN;
  const double price = prices[row], coupon = coupons[row];
  const int periods = all_periods[row];
  double rate = coupon / price;
  for (int turn = 0; turn < 50; ++turn) {
    double value = 0, slope = 0, discount = 1;
    for (int period = 1; period <= periods; ++period) {
      discount /= 1 + rate;
      const double payment = period == periods ? coupon + 100 : coupon;
      value += payment * discount;
      slope -= period * payment * discount / (1 + rate);
    }
    const double change = (value - price) / slope;
    rate -= change;
    if (fabs(change) < 1e-10) break;
  }
  out[row] = rate;
}

KERNEL ruin(u32 count, double* out, const double* reserves) {
  ROW_OR_RETURN;
  double reserve = reserves[row], years = 0;
  for (u32 draw = 0; 0 <= reserve && reserve < 60 && years < 500; ++draw) {
    const double2 uniform = uniform_pair(row, draw);
    const double wait = -log(1 - uniform.x);
    years += wait;
    reserve += 1.1 * wait - 1.5 * (pow(1 - uniform.y, -0.4) - 1);
  }
  out[row] = years;
}

KERNEL forest(u32 count, float* out, const float* features, const int* roots, const int2* nodes, const float* values,
              int columns, int trees) {
  ROW_OR_RETURN;
  const float* own = features + size_t(row) * columns;
  float score = 0;
  for (int tree = 0; tree < trees && fabsf(score) <= 3; ++tree) {
    int at = roots[tree];
    for (int2 node = nodes[at]; node.x >= 0; node = nodes[at]) at = node.y + !(own[node.x] < values[at]);
    score += values[at];
  }
  out[row] = score;
}

KERNEL rho(u32 count, i64* out, const i64* numbers) {
  ROW_OR_RETURN;
  const i64 n = numbers[row];
  i64 x = 2, y = 2, a;
  do {
    x = (x * x + 1) % n;
    y = (y * y + 1) % n;
    y = (y * y + 1) % n;
    a = n;
    for (i64 b = llabs(x - y); b;) {
      const i64 rest = a % b;
      a = b, b = rest;
    }
  } while (a == 1);
  out[row] = a;
}

KERNEL wildcard(u32 count, i64* out, const i64* starts, const u8* text, const u8* pattern, int pattern_length) {
  ROW_OR_RETURN;
  const u8* line = text + starts[row];
  const int length = starts[row + 1] - starts[row];
  int at = 0, place = 0, star = -1, mark = 0;
  while (place < pattern_length) {
    const u8 wanted = pattern[place];
    if (wanted == '*') star = place++, mark = at;
    else if (at == length) break;
    else if (wanted == '?' || wanted == line[at]) ++at, ++place;
    else if (star >= 0) at = ++mark, place = star + 1;
    else break;
  }
  out[row] = place == pattern_length ? at : 0;
}

KERNEL median(u32 count, float* out, const i64* starts, const float* readings) {
  ROW_OR_RETURN;
  const float* own = readings + starts[row];
  const int length = starts[row + 1] - starts[row];
  float ordered[48];
  for (int i = 0; i < length; ++i) {
    const float reading = own[i];
    int j = i;
    for (; j > 0 && ordered[j - 1] > reading; --j) ordered[j] = ordered[j - 1];
    ordered[j] = reading;
  }
  out[row] = (ordered[(length - 1) / 2] + ordered[length / 2]) / 2;
}

KERNEL line_area(u32 count, double* out, const double* centres, const double* widths) {
  ROW_OR_RETURN;
  const double centre = centres[row], width = widths[row];
  double ends[24], left = 0, area = 0;
  ends[0] = 1;
  for (int top = 1; top > 0;) {
    const double right = ends[top - 1], h = (right - left) / 4;
    double coarse = 0, fine = 0;
#pragma unroll
    for (int k = 0; k < 5; ++k) {
      const double x = left + k * h, height = width * exp(-x) / ((x - centre) * (x - centre) + width * width);
      fine += height * (k % 4 == 0 ? 1 : k == 2 ? 2 : 4);
      if (k % 2 == 0) coarse += height * (k == 2 ? 8 : 2);
    }
    if (fabs(fine - coarse) * h < 1e-6 || top == 24) area += fine * h / 3, left = right, --top;
    else ends[top++] = left + 2 * h;
  }
  out[row] = area;
}

__device__ __forceinline__ float ground(float x, float y) {
  return sinf(x) * cosf(y) + 0.3f * sinf(2.7f * x + 1.9f * y);
}

KERNEL shade(u32 count, float* out, const float* slopes, const float* bearings) {
  ROW_OR_RETURN;
  const float slope = slopes[row], dx = cosf(bearings[row]), dy = sinf(bearings[row]);
  float x = 0, y = 0, z = 3;
  for (int turn = 0; turn < 1000; ++turn) {
    const float gap = z - ground(x, y);
    if (gap < 0.002f) break;
    x += 0.4f * gap * dx, y += 0.4f * gap * dy, z -= 0.4f * gap * slope;
  }
  float light = 1;
  for (float travelled = 0.05f; z + 0.15f * travelled < 1.3f && light > 0.01f;) {
    const float gap = z + 0.15f * travelled - ground(x + 0.8f * travelled, y + 0.6f * travelled);
    light = fminf(light, 8 * gap / travelled);
    travelled += fmaxf(0.2f * gap, 0.01f);
  }
  out[row] = fmaxf(light, 0);
}
