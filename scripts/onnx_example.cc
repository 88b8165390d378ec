// Scores one jet with an exported tagger. docs/export.md has the commands to build and run it.
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: " << argv[0] << " model.onnx\n";
    return 2;
  }
  Ort::Env environment;
  Ort::Session session(environment, argv[1], Ort::SessionOptions());

  Ort::AllocatorWithDefaultOptions allocator;
  for (const char* key : {"classes", "units"}) {
    std::cout << key << ": " << session.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator).get() << "\n";
  }

  // Three particles and one slot of padding. Each row of p4 is px, py, pz and E.
  constexpr int64_t kSlotCount = 4;
  std::array<float, kSlotCount * 4> p4 = {
      300.0f, 10.0f,  50.0f, 304.31f,
      150.0f, -8.0f,  30.0f, 153.18f,
      70.0f,  6.0f,   9.0f,  70.84f,
      0.0f,   0.0f,   0.0f,  0.0f,
  };
  std::array<int32_t, kSlotCount> pdg_id = {211, 22, -211, 0};
  std::array<bool, kSlotCount> mask = {true, true, true, false};

  const std::array<int64_t, 3> shape = {1, kSlotCount, 4};  // pdg_id and mask have only the first two axes.
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::array input_names = {"p4", "pdg_id", "mask"};
  const std::array inputs = {
      Ort::Value::CreateTensor(memory, p4.data(), p4.size(), shape.data(), 3),
      Ort::Value::CreateTensor(memory, pdg_id.data(), pdg_id.size(), shape.data(), 2),
      Ort::Value::CreateTensor(memory, mask.data(), mask.size(), shape.data(), 2),
  };
  const char* output_name = "score";
  const auto outputs = session.Run(Ort::RunOptions(), input_names.data(), inputs.data(), inputs.size(), &output_name, 1);
  std::cout << "score: " << *outputs.front().GetTensorData<float>() << "\n";
}
