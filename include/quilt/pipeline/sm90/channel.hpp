// A Channel is a queue in LDS from some threads of a workgroup to others.
#pragma once

#include "quilt/target/nvptx/async.hpp"

namespace quilt::detail {

// Every sender and every receiver takes part in every message, and counts the messages for itself.
template <class T, class Message, unsigned kDepth>
class Channel {
 public:
  QUILT_DEVICE void Init(int senders, int receivers) {
    for (unsigned slot = 0; slot < kDepth; ++slot) {
      T::InitBarrier(&full_[slot], senders);
      T::InitBarrier(&empty_[slot], receivers);
    }
  }

  QUILT_DEVICE Message& Slot(unsigned index) { return reinterpret_cast<Message&>(messages_[index % kDepth]); }

  QUILT_DEVICE Message& Reserve(unsigned index) {
    T::Await(&empty_[index % kDepth], (index / kDepth + 1) % 2);
    return Slot(index);
  }
  QUILT_DEVICE void Publish(unsigned index) { T::Arrive(&full_[index % kDepth]); }

  QUILT_DEVICE const Message& Acquire(unsigned index) {
    T::Await(&full_[index % kDepth], index / kDepth % 2);
    return Slot(index);
  }
  QUILT_DEVICE void Release(unsigned index) { T::Arrive(&empty_[index % kDepth]); }

  // Sends a small message by value. Exactly one sender `writes`.
  QUILT_DEVICE void Send(unsigned index, const Message& message, bool writes) {
    auto* const chunks = reinterpret_cast<Chunk*>(&Reserve(index));
    if (writes) {
      const auto from = std::bit_cast<Chunks>(message);
      QUILT_UNROLL
      for (unsigned i = 0; i < from.size(); ++i) T::StoreLds(chunks + i, from[i]);
    }
    Publish(index);
  }
  // Reads a message that was acquired and is not yet released.
  QUILT_DEVICE Message Read(unsigned index) {
    Chunks to;
    QUILT_UNROLL
    for (unsigned i = 0; i < to.size(); ++i) to[i] = T::LoadLds(reinterpret_cast<const Chunk*>(&Slot(index)) + i);
    return std::bit_cast<Message>(to);
  }
  QUILT_DEVICE Message Receive(unsigned index) {
    Acquire(index);
    const Message message = Read(index);
    Release(index);
    return message;
  }

 private:
  using Chunks = Array<Chunk, sizeof(Message) / kChunkBytes>;

  Array<Chunks, kDepth> messages_;  // as chunks, because LDS cannot run a message's constructor
  Array<LdsBarrier, kDepth> full_;
  Array<LdsBarrier, kDepth> empty_;
};

}  // namespace quilt::detail
