#include "tuner/worker/stream.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace hone::worker {
namespace {

/// What is left of the current request. It must be read even if the request fails.
uint64_t unreadBytes = 0;

void send(std::string_view first, std::string_view second) {
  for (const std::string_view bytes : {first, second}) {
    if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, stdout) != 1) _exit(0);
  }
  if (std::fflush(stdout) != 0) _exit(0);
}

}  // namespace

void greet() { send(protocol::kGreeting, std::string(protocol::kVersion) + "\n"); }

protocol::Request nextRequest() {
  protocol::Request request;
  readExactly(&request, sizeof request);
  unreadBytes = request.size;
  return request;
}

void readExactly(void* bytes, size_t size) {
  unreadBytes -= std::min<uint64_t>(size, unreadBytes);
  if (size > 0 && std::fread(bytes, size, 1, stdin) != 1) _exit(0);
}

std::string readRest() {
  std::string bytes(unreadBytes, '\0');
  readExactly(bytes.data(), bytes.size());
  return bytes;
}

void reply(protocol::Status status, std::string_view bytes) {
  for (std::array<char, 4096> chunk; unreadBytes > 0;)
    readExactly(chunk.data(), std::min<uint64_t>(chunk.size(), unreadBytes));
  const protocol::Reply header{.status = status, .size = bytes.size()};
  send({reinterpret_cast<const char*>(&header), sizeof header}, bytes);
}

}  // namespace hone::worker
