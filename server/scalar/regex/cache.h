#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/scalar/regex/regex.h"

namespace gpuagg::engine::regex {

// Keeps the patterns that were compiled last, and the errors of those that were refused.
//
// The process has one cache, behind a lock. A thread that evaluates many texts uses one of its own
// instead, so that it shares neither that lock nor RE2's.
class Cache {
 public:
  using Compiled = absl::StatusOr<std::shared_ptr<const Regex>>;

  // Makes the current thread use a cache, which no other thread may be using.
  class Use {
   public:
    explicit Use(Cache& cache) : outer_(std::exchange(own_, &cache)) {}
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { own_ = outer_; }

   private:
    Cache* const outer_;
  };

  // Like Regex::Compile(), through the current thread's cache.
  static Compiled Get(const Regex::Spec& spec);

 private:
  struct Entry {
    std::string pattern;
    Regex::Spec spec;  // views `pattern`
    Compiled compiled;
  };

  const Compiled* Find(const Regex::Spec& spec);
  void Add(const Regex::Spec& spec, const Compiled& compiled);

  static inline thread_local Cache* own_ = nullptr;

  std::list<Entry> entries_;  // the one that was used last comes first
  MemoryCharge charge_;       // of a thread's own cache
};

}  // namespace gpuagg::engine::regex
