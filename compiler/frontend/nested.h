#pragma once

namespace hone {

/// Counts one level for as long as it lives, also where a translation is given up half way.
class Nested {
 public:
  explicit Nested(int& depth) : depth_(++depth) {}
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

}  // namespace hone
