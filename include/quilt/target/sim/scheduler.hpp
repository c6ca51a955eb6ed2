// Runs one workgroup's threads as fibers, in a seeded order, and finds divergent barriers and deadlocks.
#pragma once

#include <functional>
#include <random>

#include "quilt/target/sim/fault.hpp"
#include "quilt/target/sim/fiber.hpp"
#include "quilt/target/sim/settings.hpp"

namespace quilt::detail::sim {

// A Meeting is a point that a fixed set of threads must all reach: a barrier, or an instruction of a whole wave.
struct Meeting {
  int arrived = 0;
  std::uint32_t generation = 0;
  Place place;
  Clock gathering;
  Clock settled;
  std::vector<void*> offers;  // what each member brought
};

struct Thread : Agent {
  Fiber fiber;
  bool finished = false;
  // The thread sleeps while *watched == seen.
  const std::uint32_t* watched = nullptr;
  std::uint32_t seen = 0;
  const Meeting* meeting = nullptr;
  Place waits_at;

  bool CanRun() const { return !finished && (watched == nullptr || *watched != seen); }
};

class Scheduler {
 public:
  Scheduler(int threads, int wave_size, std::uint32_t seed) : threads_(threads), wave_size_(wave_size), random_(seed) {}

  Thread& Current() { return *current_; }
  const Thread& Get(int thread) const { return threads_[thread]; }

  // Throws the first Fault.
  void Run(const std::function<void()>& body) {
    for (int id = 0; id < std::ssize(threads_); ++id) Spawn(id, body);
    const int waves = (static_cast<int>(threads_.size()) + wave_size_ - 1) / wave_size_;
    for (bool ran = true; ran && fault_.empty();) {
      ran = false;
      const int first = Draw(waves);
      for (int i = 0; i < waves && !ran; ++i) ran = RunWave((first + i) % waves);
      if (const auto keep_going = Simulator::options.keep_going; keep_going != nullptr && !keep_going())
        fault_ = "the launch was stopped by keep_going";
    }
    if (fault_.empty() && !std::all_of(threads_.begin(), threads_.end(), std::mem_fn(&Thread::finished)))
      fault_ = ExplainStall();
    if (fault_.empty()) return;
    for (Thread& thread : threads_) {
      if (!thread.finished) thread.fiber.Switch();  // only to unwind
    }
    throw Fault(fault_);
  }

  // Sleeps until `watched` changes.
  void Sleep(const std::uint32_t& watched, const Place& place, const Meeting* meeting = nullptr) {
    Thread& thread = *current_;
    thread.watched = &watched;
    thread.seen = watched;
    thread.meeting = meeting;
    thread.waits_at = place;
    thread.fiber.Switch();
    thread.watched = nullptr;
    if (!fault_.empty()) throw Fault(fault_);
  }

  // Members are `size` consecutive threads. The last to come calls `finish` with everyone's offer.
  template <class Finish>
  void Meet(Meeting& meeting, int size, const Place& place, void* offer, Finish finish) {
    if (meeting.arrived == 0) {
      meeting.place = place;
      meeting.offers.resize(size);
    } else if (!SamePlace(meeting.place, place)) {
      throw Fault(Concat("divergent barrier: thread ", current_->thread, " is at ", Describe(place),
                         " while others are at ", Describe(meeting.place)));
    }
    meeting.offers[current_->thread % size] = offer;
    if (++meeting.arrived < size) return Sleep(meeting.generation, place, &meeting);
    finish(meeting.offers);
    meeting.arrived = 0;
    ++meeting.generation;
  }

  // This meeting also orders the members' memory accesses.
  void Synchronize(Meeting& meeting, int size, const Place& place) {
    Thread& thread = *current_;
    thread.Release(meeting.gathering);
    Meet(meeting, size, place, nullptr, [&](const std::vector<void*>&) { meeting.settled = meeting.gathering; });
    thread.clock = meeting.settled;
    ++thread.clock[thread.thread];
  }

 private:
  int Draw(int below) { return static_cast<int>(random_() % below); }

  void Spawn(int id, const std::function<void()>& body) {
    Thread& thread = threads_[id];
    thread.thread = id;
    thread.clock.assign(RoundUp(threads_.size() + 1, 4), 0);
    thread.clock[id] = 1;
    thread.fiber.Start([this, &thread, &body] {
      try {
        if (fault_.empty()) body();
      } catch (const Fault& fault) {
        fault_ = fault.what();
      }
      thread.finished = true;
    });
  }

  // Lets a wave run ahead for a while. False if none of its lanes could run.
  bool RunWave(int wave) {
    const int passes = 1 << Draw(8);
    for (int pass = 0; pass < passes; ++pass) {
      bool ran = false;
      const int shuffle = Draw(wave_size_);
      for (int lane = 0; lane < wave_size_; ++lane) {
        const int id = wave * wave_size_ + (lane ^ shuffle);
        if (id >= std::ssize(threads_) || !threads_[id].CanRun()) continue;
        current_ = &threads_[id];
        current_->fiber.Switch();
        if (!fault_.empty()) return true;
        ran = true;
      }
      if (!ran) return pass > 0;
    }
    return true;
  }

  std::string ExplainStall() const {
    std::string places;
    bool only_meetings = true;
    const Thread* last = nullptr;
    for (const Thread& thread : threads_) {
      only_meetings = only_meetings && (thread.finished || thread.meeting != nullptr);
      const bool repeats = last != nullptr && last->finished == thread.finished &&
                           (thread.finished || SamePlace(last->waits_at, thread.waits_at));
      last = &thread;
      if (repeats) continue;
      places += Concat("\n  threads from ", thread.thread, thread.finished ? " have returned" : " wait at ",
                       thread.finished ? "" : Describe(thread.waits_at));
    }
    return (only_meetings ? "divergent barrier:" : "deadlock:") + places;
  }

  std::vector<Thread> threads_;
  int wave_size_;
  std::minstd_rand random_;
  Thread* current_ = nullptr;
  std::string fault_;
};

}  // namespace quilt::detail::sim
