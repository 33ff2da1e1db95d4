#include "tuner/accuracy/on_all_cores.h"

#include <tbb/parallel_for.h>

#include <thread>

namespace hone {

void onAllCores(int items, const std::function<void()>& poll,
                const std::function<void(int)>& work) {
  const std::thread::id caller = std::this_thread::get_id();
  poll();
  tbb::parallel_for(
      0, items,
      [&](int item) {
        if (std::this_thread::get_id() == caller) poll();
        work(item);
      },
      tbb::simple_partitioner());
}

}  // namespace hone
