// Two kinds of queue in LDS connect the roles: a Channel of messages, and a Ring of stages and tiles of any size.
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
  // This counts as another sender, once the copies that this thread has started have landed.
  QUILT_DEVICE void PublishCopies(unsigned index) { T::ArriveAfterCopies(&full_[index % kDepth]); }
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

// Nobody is told where an entry is. The producer and the consumers each place the same sequence of sizes.
// Sizes and offsets count chunks, and sizes are multiples of kAlignment bytes.
template <class T, int kBytes>
class Ring {
  static constexpr unsigned kSlots = 8;
  static constexpr int kChunks = kBytes / kChunkBytes;

 public:
  static constexpr int kAlignment = 1024;  // the period of TMA's swizzle

  struct Entry {
    unsigned index;
    int offset;
  };

  struct Cursor {
    unsigned index = 0;
    int head = 0;

    QUILT_DEVICE int Fit(int chunks) const { return head > kChunks - chunks ? 0 : head; }
    QUILT_DEVICE Entry Place(int chunks) {
      const int offset = Fit(chunks);
      head = offset + chunks;
      return {index++, offset};
    }
  };

  class Producer {
   public:
    // Waits until the consumers have released all that the entry would cover.
    QUILT_DEVICE Entry Reserve(Ring& ring, int chunks) {
      const int head = cursor_.head;
      const Entry entry = cursor_.Place(chunks);
      if (entry.offset != head) lap_ += kChunks;
      const unsigned start = lap_ + entry.offset;
      T::StoreLds(&ring.starts_[entry.index % (2 * kSlots)], start);
      while (oldest_ != entry.index && (entry.index - oldest_ == kSlots || start + chunks - oldest_start_ > kChunks)) {
        const unsigned next_start = T::LoadLds(&ring.starts_[(oldest_ + 1) % (2 * kSlots)]);
        T::Await(&ring.empty_[oldest_ % kSlots], oldest_ / kSlots % 2);
        ++oldest_;
        oldest_start_ = next_start;
      }
      return entry;
    }

   private:
    Cursor cursor_;
    unsigned lap_ = 0;  // starts count on from lap to lap, and may wrap around
    unsigned oldest_ = 0;
    unsigned oldest_start_ = 0;
  };

  // The producer and `copiers` further threads fill each entry.
  QUILT_DEVICE void Init(int copiers, int releases) {
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      if (copiers != 0) T::InitBarrier(&open_[slot], 1);
      T::InitBarrier(&full_[slot], 1 + copiers);
      T::InitBarrier(&empty_[slot], releases);
    }
  }

  QUILT_DEVICE std::byte* At(int offset) { return bytes_.data() + offset * kChunkBytes; }
  // The producer opens an entry that it has reserved to the copiers.
  QUILT_DEVICE void Open(unsigned index) { T::Arrive(&open_[index % kSlots]); }
  QUILT_DEVICE void AwaitOpen(unsigned index) { T::Await(&open_[index % kSlots], index / kSlots % 2); }
  QUILT_DEVICE LdsBarrier* Full(unsigned index) { return &full_[index % kSlots]; }
  QUILT_DEVICE bool IsFull(unsigned index) { return T::HasEnded(Full(index), index / kSlots % 2); }
  QUILT_DEVICE void AwaitFull(unsigned index) { T::Await(Full(index), index / kSlots % 2); }
  QUILT_DEVICE void Release(unsigned index, bool really) { T::Arrive(&empty_[index % kSlots], really); }

 private:
  Array<std::byte, kBytes> bytes_;  // first, so that the owner can align it
  Array<LdsBarrier, kSlots> open_;
  Array<LdsBarrier, kSlots> full_;
  Array<LdsBarrier, kSlots> empty_;
  Array<unsigned, std::size_t{2} * kSlots> starts_;
};

}  // namespace quilt::detail
