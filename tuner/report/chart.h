#pragma once

#include <functional>
#include <string>

namespace hone {

/// Round values that span a range.
struct Scale {
  Scale(double lowest, double highest);

  /// With a tick at each.
  static Scale ofIntegers(double first, double last);

  double valueAt(int tick) const { return first + tick * step; }
  double shareOf(double value) const { return (value - first) / (steps * step); }

  double first = 0;
  double step = 1;
  int steps = 1;
};

/// The frame of a plot.
struct Chart {
  Scale across;
  Scale up;
  std::string quantity = "sum of kernels, ms";

  double x(double value) const;
  double y(double value) const;

  /// An SVG of the axes around `shapes`.
  std::string draw(const std::string& title, const std::string& axisName,
                   const std::function<std::string(double)>& tickText,
                   const std::string& shapes) const;
};

}  // namespace hone
