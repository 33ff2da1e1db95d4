// provider_host LIBRARY MODEL prints the model's output for one row of ones, with hone alone.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>

int main(int, char** arguments) {
  const std::string name = "HoneExecutionProvider";
  Ort::Env environment;
  environment.RegisterExecutionProviderLibrary(name.c_str(), arguments[1]);
  const std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  const auto device = std::find_if(devices.begin(), devices.end(),
                                   [&](const auto& one) { return one.EpName() == name; });
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(environment, {*device}, Ort::KeyValuePairs());
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Ort::Session session(environment, arguments[2], options);

  const int64_t shape[] = {1, 64};
  Ort::Value x = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape, 2);
  std::fill_n(x.GetTensorMutableData<float>(), shape[1], 1.0f);
  const char* names[] = {"x", "y"};
  const std::vector<Ort::Value> y = session.Run(Ort::RunOptions(), names, &x, 1, names + 1, 1);
  for (int i = 0; i < shape[1]; ++i) std::cout << y[0].GetTensorData<float>()[i] << "\n";
}
