#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gpuagg::engine {

// Sorts items by keys of any length, on several threads, and keeps the order of those that tie.
//
// A *key* is a string of bits, which a subclass supplies. Each item has one *word*, with its
// *address* in the low bits and as much of its key as fits above that. The words are sorted by
// radix, highest digit first. Those that tie get the next bits of their keys, and are sorted again.
class RadixSorter {
 public:
  using Words = std::span<uint64_t>;

  // The most words that FillKeys() is given at once.
  static constexpr size_t kMaxFilledWords = 1024;

  // `words` hold the items' addresses, in ascending order. `spare` is as long, and is overwritten.
  // If the RequestScope is interrupted, it leaves the words in no useful order.
  void Sort(Words words, Words spare, size_t threads);

  uint64_t AddressIn(uint64_t word) const { return word & ((uint64_t{1} << address_bits_) - 1); }

 protected:
  explicit RadixSorter(int address_bits) : address_bits_(address_bits) {}
  ~RadixSorter() = default;

  size_t bits_per_word() const { return 64 - address_bits_; }

  // These run on several threads at once. Bits are counted from the key's highest.
  virtual size_t key_bits() const = 0;
  // Adds bits_per_word() bits of their keys, from `first_bit` on, to words that are addresses.
  virtual void FillKeys(Words words, size_t first_bit) const = 0;
  // For words whose keys are equal before `bit`: a later bit of which that is true too, or `bit`.
  virtual size_t SkipEqualBits(Words /*words*/, size_t bit) const { return bit; }
  // If it is not, SortEqualKeys() gets each set of words with equal keys, in order of address.
  virtual bool key_is_whole_order() const { return true; }
  virtual void SortEqualKeys(Words /*words*/, size_t /*threads*/) const {}

 private:
  // Sorts words whose keys are equal before `first_bit`.
  void SortFrom(Words words, size_t first_bit, size_t threads) const;
  // These take words that hold their keys' bits up to `end_bit`.
  void SortFilled(Words words, size_t end_bit, size_t threads) const;
  void SortTies(Words sorted, size_t end_bit) const;
  bool IsLastBit(size_t end_bit) const { return end_bit >= key_bits() && key_is_whole_order(); }
  // The key bits in which some of the words differ.
  uint64_t VaryingBits(Words words, size_t threads) const;
  // Orders the words by one digit, stably, and returns where each value of the digit ends.
  std::vector<size_t> Partition(Words words, int shift, int bits, size_t threads) const;

  const int address_bits_;
  Words words_;
  Words spare_;
};

}  // namespace gpuagg::engine
