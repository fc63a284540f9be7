// Host threads that run one function together. POSIX threads, because <thread> doubles the compile time.
#pragma once

#include <pthread.h>
#include <sched.h>

#include "platform.cuh"

namespace gpuqueue {

// Linux would leave a new thread on its maker's processor for some milliseconds, which is all of a short job.
class Spreader {
 public:
#ifdef __linux__
  Spreader() {
    if (sched_getaffinity(0, sizeof(allowed_), &allowed_) != 0) CPU_ZERO(&allowed_);
    others_ = allowed_;
    CPU_CLR(sched_getcpu(), &others_);
  }

  // These are only hints, so a refusal, as of an empty set, changes nothing.
  void send_away(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof(others_), &others_); }
  void free_this_thread() const { pthread_setaffinity_np(pthread_self(), sizeof(allowed_), &allowed_); }

 private:
  cpu_set_t allowed_, others_;
#else
  void send_away(pthread_t) const {}
  void free_this_thread() const {}
#endif
};

class Team {
 public:
  // Calls `body(place)` for each place below `size`, the first on this thread.
  // Returns false, having called none, if the system refuses a thread.
  template <class Body> bool run(u32 size, Body body) {
    struct Member {
      Team* team;
      Body* body;
      u32 place;
      pthread_t thread;
    };
    const auto enter = [](void* opaque) -> void* {
      const Member& member = *static_cast<Member*>(opaque);
      member.team->wait();
      if (member.place) member.team->spreader_.free_this_thread();
      if (member.team->complete_) (*member.body)(member.place);
      return nullptr;
    };

    Member* members = new Member[size];
    u32 started = 1;
    pthread_mutex_lock(&mutex_);  // holds the members at their first wait until the team's size is known
    for (; started < size; ++started) {
      members[started] = {this, &body, started, {}};
      if (pthread_create(&members[started].thread, nullptr, enter, members + started) != 0) break;
      spreader_.send_away(members[started].thread);
    }
    size_ = started;
    complete_ = started == size;
    pthread_mutex_unlock(&mutex_);

    members[0] = {this, &body, 0, {}};
    enter(members);
    for (u32 place = 1; place < started; ++place) pthread_join(members[place].thread, nullptr);
    delete[] members;
    return complete_;
  }

  // A barrier for all members.
  void wait() {
    pthread_mutex_lock(&mutex_);
    const u64 phase = phase_;
    if (++arrived_ == size_) {
      arrived_ = 0;
      ++phase_;
      pthread_cond_broadcast(&released_);
    }
    while (phase == phase_) pthread_cond_wait(&released_, &mutex_);
    pthread_mutex_unlock(&mutex_);
  }

 private:
  Spreader spreader_;
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t released_ = PTHREAD_COND_INITIALIZER;
  u32 size_ = 0, arrived_ = 0;
  u64 phase_ = 0;
  bool complete_ = false;
};

}  // namespace gpuqueue
