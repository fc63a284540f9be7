// The emulator's scheduler: runs a grid's threads as fibers, and reports deadlocks and misused collectives.
#include "lanes.hpp"

#include <link.h>
#include <setjmp.h>
#include <ucontext.h>

#include <memory>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t kStackBytes = 64 << 10;
constexpr Word kNanosecondsPerSwitch = 20;
constexpr Word kHangSwitches = 3'000'000;  // with no atomic write and no thread's end
constexpr int kPoison = 0xa5;

struct Fiber {
  jmp_buf start, resume;
  bool has_started;
  dim3 index;
  const char* operation;  // the collective that it waits in
  unsigned mask;
  Word value;
  int converging_at;  // the line of the __activemask that it has reached, or 0
  Meeting meeting;
  char stack[kStackBytes];
};

struct Warp {
  Fiber* fibers[32];
  unsigned live, ready, meeting;  // masks of lanes
};

struct Block {
  dim3 index;
  std::vector<Warp> warps;
  std::vector<char> shared;
  int live, arrived, votes, counted, line;
};

std::vector<std::unique_ptr<Fiber>> fibers;  // kept between launches: making one costs system calls
jmp_buf scheduler;
void (*kernel)(void**);
void** arguments;
Block* block;
Warp* warp;
unsigned current_lane;
Word random_state, switches, progress_at;
const char* failure;

thread_local char shared_anchor;
char* shared_memory;
size_t shared_bytes;

Fiber& current() { return *warp->fibers[current_lane]; }
unsigned volume(dim3 shape) { return shape.x * shape.y * shape.z; }
dim3 place(unsigned at, dim3 shape) { return {at % shape.x, at / shape.x % shape.y, at / shape.x / shape.y}; }

unsigned random_below(unsigned bound) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * bound >> 32;
}

// A __shared__ variable is thread_local, so shared memory is this library's block of such variables.
void find_shared_memory() {
  shared_anchor = 1;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* anchor) {
        char* data = static_cast<char*>(library->dlpi_tls_data);
        for (int at = 0; at < library->dlpi_phnum; ++at) {
          const auto& segment = library->dlpi_phdr[at];
          if (segment.p_type != PT_TLS || anchor < data || anchor >= data + segment.p_memsz) continue;
          shared_memory = data;
          shared_bytes = segment.p_memsz;
        }
        return 0;
      },
      &shared_anchor);
}

void enter(Block& next) {
  if (block != &next) {
    if (block) memcpy(block->shared.data(), shared_memory, shared_bytes);
    memcpy(shared_memory, next.shared.data(), shared_bytes);
  }
  block = &next;
  blockIdx = next.index;
}

void suspend() {
  if (!_setjmp(current().resume)) _longjmp(scheduler, 1);
}

// Ends a collective if every lane that it names has come or has exited.
void try_to_end_meeting(const Fiber& member) {
  const unsigned lanes = member.mask & warp->live;
  if (lanes & ~warp->meeting) return;
  Meeting meeting;
  memset(&meeting, kPoison, sizeof meeting);
  meeting.lanes = lanes;
  for (int at = 0; at < 32; ++at) {
    if (!(lanes >> at & 1)) continue;
    const Fiber& other = *warp->fibers[at];
    if (other.mask != member.mask) return;
    if (other.operation != member.operation && strcmp(other.operation, member.operation))
      fail("lanes with one mask are in different collectives");
    meeting.values[at] = other.value;
  }
  for (int at = 0; at < 32; ++at)
    if (lanes >> at & 1) warp->fibers[at]->meeting = meeting;
  warp->meeting &= ~lanes;
  warp->ready |= lanes;
}

void try_to_end_block_barrier() {
  if (block->arrived == 0 || block->arrived < block->live) return;
  block->counted = block->votes;
  block->arrived = block->votes = 0;
  for (Warp& each : block->warps) each.ready = each.live;
}

void end_thread() {
  warp->live &= ~(1u << current_lane);
  warp->ready &= warp->live;
  --block->live;
  for (int at = 0; at < 32; ++at)
    if (warp->meeting >> at & 1) try_to_end_meeting(*warp->fibers[at]);
  try_to_end_block_barrier();
  note_progress();
}

// Never returns, so a jump to `start` always finds its frame.
void run_fiber() {
  if (_setjmp(fibers.back()->start)) {
    kernel(arguments);
    end_thread();
  }
  _longjmp(scheduler, 1);
}

// Switches use _longjmp, since swapcontext makes a system call each time.
__attribute__((noinline)) void add_fiber() {
  fibers.emplace_back(new Fiber);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fibers.back()->stack, 0, kStackBytes};
  makecontext(&context, run_fiber, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

void start_block(Block& slot, unsigned slot_number, unsigned number) {
  const unsigned threads = volume(blockDim);
  if (block == &slot) block = nullptr;
  slot = {place(number, gridDim), std::vector<Warp>((threads + 31) / 32), std::vector<char>(shared_bytes, kPoison)};
  slot.live = threads;
  for (unsigned at = 0; at < threads; ++at) {
    Fiber& fiber = *fibers[slot_number * threads + at];
    fiber.has_started = false;
    fiber.converging_at = 0;
    fiber.index = place(at, blockDim);
    Warp& home = slot.warps[at / 32];
    home.fibers[at % 32] = &fiber;
    home.ready = home.live |= 1u << at % 32;
  }
}

__attribute__((noinline)) void run_one_lane() {
  const unsigned from = random_below(32), later = warp->ready >> from << from;
  current_lane = __builtin_ctz(later ? later : warp->ready);
  Fiber& fiber = current();
  threadIdx = fiber.index;
  jmp_buf& target = fiber.has_started ? fiber.resume : fiber.start;
  fiber.has_started = true;
  if (++switches - progress_at > kHangSwitches) failure = "hang: threads spin, and none writes or ends";
  else if (!_setjmp(scheduler)) _longjmp(target, 1);
}

bool pick_warp(std::vector<Block>& slots) {
  const unsigned each = slots[0].warps.size(), count = slots.size() * each, from = random_below(count);
  for (unsigned tried = 0; tried < count; ++tried) {
    const unsigned at = (from + tried) % count;
    warp = &slots[at / each].warps[at % each];
    if (!warp->ready) continue;
    enter(slots[at / each]);
    return true;
  }
  return false;
}

}  // namespace

unsigned lane() { return current_lane; }
void yield() { suspend(); }
void note_progress() { progress_at = switches; }

void fail(const char* why) {
  failure = why;
  _longjmp(scheduler, 1);
}

const Meeting& meet(const char* operation, unsigned mask, Word value) {
  const unsigned self = 1u << current_lane;
  if (!(mask & self)) fail("a lane is missing from the mask of its own collective");
  Fiber& fiber = current();
  fiber.operation = operation;
  fiber.mask = mask;
  fiber.value = value;
  warp->meeting |= self;
  warp->ready &= ~self;
  try_to_end_meeting(fiber);
  suspend();
  return fiber.meeting;
}

// Groups whichever lanes have reached this line by the time that one of them runs again.
unsigned converge(int line) {
  Fiber& fiber = current();
  fiber.converging_at = line;
  suspend();
  if (fiber.converging_at) {
    unsigned lanes = 0;
    for (int at = 0; at < 32; ++at)
      if (warp->live >> at & 1 && warp->fibers[at]->converging_at == line) lanes |= 1u << at;
    for (int at = 0; at < 32; ++at) {
      if (!(lanes >> at & 1)) continue;
      warp->fibers[at]->converging_at = 0;
      warp->fibers[at]->meeting.lanes = lanes;
    }
  }
  return fiber.meeting.lanes;
}

int count_block(bool vote, int line) {
  if (block->arrived++ && block->line != line) fail("threads of a block are at different __syncthreads");
  block->line = line;
  block->votes += vote;
  warp->ready &= ~(1u << current_lane);
  try_to_end_block_barrier();
  suspend();
  return block->counted;
}

// Runs a grid with at most `resident` blocks at a time. Returns null, or why it could not finish.
extern "C" const char* emulator_launch(void (*entry)(void**), void** args, const dim3* shapes, unsigned resident, Word seed) {
  kernel = entry;
  arguments = args;
  gridDim = shapes[0];
  blockDim = shapes[1];
  random_state = seed;
  failure = nullptr;
  block = nullptr;
  note_progress();
  find_shared_memory();

  const unsigned blocks = volume(gridDim);
  std::vector<Block> slots(blocks < resident ? blocks : resident);
  while (fibers.size() < slots.size() * volume(blockDim)) add_fiber();
  unsigned started = 0, ended = 0;
  for (; started < slots.size(); ++started) start_block(slots[started], started, started);

  while (ended < blocks && !failure) {
    if (!pick_warp(slots)) return "deadlock: every thread waits at a collective or a __syncthreads";
    // Turns of very unequal length let one warp get far ahead of the others.
    for (unsigned turn = 1u << random_below(11); turn && warp->ready && !failure; --turn) run_one_lane();
    if (block->live) continue;
    ++ended;
    if (started < blocks) start_block(*block, block - slots.data(), started++);
  }
  return failure;
}

}  // namespace emulator

namespace gpuqueue {

// Time passes by the scheduler's count, so that a timeout falls at the same place in every run.
unsigned long long clock_ns() { return emulator::switches * emulator::kNanosecondsPerSwitch; }

}  // namespace gpuqueue
