#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "tuner/worker/protocol.h"

// The worker's end of the protocol. These exit once hone has gone.
namespace hone::worker {

void greet();
protocol::Request nextRequest();

/// The next bytes of the current request, or all that are left.
void readExactly(void* bytes, size_t size);
std::string readRest();

/// Skips what is left of the request, and answers it.
void reply(protocol::Status status, std::string_view bytes = {});

template <class T>
T nextWord(std::istream& words) {
  T value{};
  if (!(words >> value)) throw std::runtime_error("a request is cut short");
  return value;
}

template <class Vector>
std::string_view bytesOf(const Vector& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]};
}

}  // namespace hone::worker
