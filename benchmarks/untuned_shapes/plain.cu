// The functions of units.py as a CUDA programmer would write them: a thread to an item, with no checks.

SHAPE lensing(u32 pixel, const Inputs&) {
  const double x = (pixel % 4096 + 0.5) / 4096 - 0.5, y = (pixel / 4096 + 0.5) / 4096 - 0.5;
  constexpr double h = 0.01;
  double u = 0, slope = rsqrt(x * x + y * y) * (1.0 / 24), angle = 0;
  while (0 <= u && u < 0.5 && angle < 20) {
    const double k1 = u * (3 * u - 1);
    const double middle = u + 0.5 * h * slope + h * h / 8 * k1;
    const double k2 = middle * (3 * middle - 1);
    const double drifted = u + h * slope, end = drifted + 0.5 * h * h * k2;
    const double k3 = end * (3 * end - 1);
    u = drifted + h * h / 6 * (k1 + 2 * k2);
    slope += h / 6 * (k1 + 4 * k2 + k3);
    angle += h;
  }
  return angle;
}

SHAPE extinction(u32 item, const Inputs& in) {
  const double growth = in.array<double>(0)[item], capacity = in.array<double>(1)[item];
  const double crowding = growth / capacity;
  double herd = 0.5 * capacity;
  int years = 0;
  const auto survives_year = [&](double weather, double drought) {
    herd *= exp(growth - crowding * herd + sqrt(0.04 + 1 / herd) * weather);
    if (drought < 0.03) herd *= 0.4;
    return ++years < 400 && herd >= 2;
  };
  Philox random{item};
  for (bool alive = herd >= 2; alive;) {  // two years use two blocks
    const double2 weather = random.two_normals(), drought = random.two_doubles();
    alive = survives_year(weather.x, drought.x) && survives_year(weather.y, drought.y);
  }
  return years;
}

SHAPE molecular_flow(u32 item, const Inputs& in) {
  const float length = in.array<float>(0)[item], sticking = in.array<float>(1)[item];
  float depth = 1, flown = 0;
  const auto bounces = [&](float chance, float sine_squared, float turn) {
    if (chance < sticking) return false;
    const float along = sqrtf(sine_squared) * cospif(2 * turn);
    const float chord = 2 * sqrtf(1 - sine_squared) / fmaxf(1 - along * along, 1e-6f);
    const float landing = depth + chord * along;
    if (landing < 0 || landing > length) {
      flown += ((landing < 0 ? 0 : length) - depth) / along;
      return false;
    }
    depth = landing;
    flown += chord;
    return true;
  };
  Philox random{item};
  for (int flight = 0; flight < 2000; flight += 4) {  // four flights use three blocks
    const float4 a = random.four_floats();
    if (!bounces(a.x, a.y, a.z)) break;
    const float4 b = random.four_floats();
    if (!bounces(a.w, b.x, b.y)) break;
    const float4 c = random.four_floats();
    if (!bounces(b.z, b.w, c.x) || !bounces(c.y, c.z, c.w)) break;
  }
  return flown;
}

SHAPE expansion_fan(u32 item, const Inputs& in) {
  const double turn = in.array<double>(0)[item];
  constexpr double gamma = 1.4;
  const double ratio = sqrt((gamma + 1) / (gamma - 1)), inverse_ratio = 1 / ratio;
  double mach = 1.5;
  for (int step = 0; step < 40; ++step) {
    const double root = sqrt(mach * mach - 1);
    const double angle = ratio * atan(root * inverse_ratio) - atan(root);
    const double change = (angle - turn) * mach * (1 + 0.5 * (gamma - 1) * mach * mach) / root;
    mach = mach - change > 1 ? mach - change : 0.5 * (1 + mach);
    if (fabs(change) < 1e-10 * mach) break;
  }
  return mach;
}

SHAPE surd_period(u32 item, const Inputs& in) {
  const u32 n = in.array<i64>(0)[item], root = sqrt(double(n));
  if (root * root == n) return 0;
  u32 offset = 0, divisor = 1, period = 0;
  for (u32 term = root; term != 2 * root; ++period) {
    offset = divisor * term - offset;
    divisor = (n - offset * offset) / divisor;
    term = (root + offset) / divisor;
  }
  return period;
}

SHAPE ability(u32 pupil, const Inputs& in) {
  const u8* correct = in.array<u8>(0) + size_t(pupil) * in.integer;
  const double3* questions = in.array<double3>(1);
  double theta = 0;
  for (int step = 0; step < 40; ++step) {
    double gradient = -theta / 4, information = 0.25;
    for (int k = 0; k < in.integer; ++k) {
      const double sharpness = questions[k].x, difficulty = questions[k].y, guessing = questions[k].z;
      const double knows = 1 / (1 + exp(-sharpness * (theta - difficulty)));
      const double chance = guessing + (1 - guessing) * knows;
      const double weight = sharpness * knows / chance;
      gradient += weight * (correct[k] - chance);
      information += weight * weight * chance * (1 - chance);
    }
    const double change = fmax(-1.0, fmin(1.0, gradient / information));
    theta += change;
    if (fabs(change) < 1e-4) break;
  }
  return 500 + 100 * theta;
}

SHAPE catchment(u32 item, const Inputs& in) {
  struct alignas(8) Visit {
    int reach;
    float delay;
  };
  const float hours = in.array<float>(1)[item];
  const int2* forks = in.array<int2>(2);
  const float2* reaches = in.array<float2>(3);
  Visit waiting[32], at = {int(in.array<i64>(0)[item]), 0};
  float area = 0;
  for (int top = 0;;) {
    const float2 reach = reaches[at.reach];
    const int2 fork = forks[at.reach];
    const float delay = at.delay + reach.y;
    area += reach.x;
    if (delay < hours && fork.x >= 0) {
      waiting[top++] = {fork.x, delay};
      at = {fork.y, delay};
    } else if (top > 0) {
      at = waiting[--top];
    } else {
      return area;
    }
  }
}

SHAPE mileage(u32 trip, const Inputs& in) {
  const int first = in.array<i64>(0)[trip], end = in.array<i64>(0)[trip + 1];
  const float2* fixes = in.array<float2>(1);
  float2 last = fixes[first];
  float last_cosine = cospif(last.x * (1.0f / 180)), total = 0;
  for (int i = first + 1; i < end; ++i) {
    const float2 fix = fixes[i];
    const float north = sinpif((fix.x - last.x) * (1.0f / 360)), east = sinpif((fix.y - last.y) * (1.0f / 360));
    const float cosine = cospif(fix.x * (1.0f / 180));
    total += 2 * 6371 * asinf(sqrtf(north * north + last_cosine * cosine * east * east));
    last = fix, last_cosine = cosine;
  }
  return total;
}

SHAPE lot_sizing(u32 product, const Inputs& in) {
  const float setup = in.array<float>(0)[product];
  const i64* starts = in.array<i64>(1);
  const float* demand = in.array<float>(2) + starts[product];
  const int weeks = starts[product + 1] - starts[product];
  float least[105];
  least[0] = 0;
  for (int week = 0; week < weeks; ++week) {
    float best = 3e38f, stock = 0, storage = 0;
    for (int ordered = week; ordered >= 0; --ordered) {
      storage += 0.05f * stock;
      stock += demand[ordered];
      best = fminf(best, least[ordered] + storage);
    }
    least[week + 1] = best + setup;
  }
  return least[weeks];
}

SHAPE running_time(u32 item, const Inputs& in) {
  const double distance = in.array<double>(0)[item], limit = in.array<double>(2)[item];
  const double per_tonne = 1 / in.array<double>(1)[item], drag = 0.006 * per_tonne;
  constexpr double dt = 0.25;
  double position = 0, speed = 0;
  int steps = 0;
  for (; speed < limit && position + speed * speed < 0.6 * distance; ++steps) {
    const double pull = fmin(250.0, 4000 / fmax(speed, 1.0));
    speed += dt * (pull * per_tonne - (drag * (speed * speed) + 0.015));
    position += dt * speed;
  }
  for (; speed > 5 && position + speed * speed < distance; ++steps) {
    speed -= dt * (drag * (speed * speed) + 0.015);
    position += dt * speed;
  }
  for (; speed > 0; ++steps) {
    const double friction = 0.27 * (speed + 28) / (5 * speed + 28);
    speed -= dt * (5 * friction + drag * (speed * speed) + 0.015);
  }
  return dt * steps;
}
