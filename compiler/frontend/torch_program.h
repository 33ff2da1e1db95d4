// The programs of torch.export, which torch_export.py turns into ONNX.
#pragma once

#include "compiler/frontend/model.h"
#include "compiler/frontend/open_files.h"

namespace hone {

/// The property that marks such an ONNX model. It holds the program's ranges, as --dim takes them.
constexpr const char* kProgramRanges = "hone.program_ranges";

bool isTorchProgram(const std::string& path);

/// These two run Python, which must have PyTorch.
OpenFiles translateTorchProgram(const std::string& path);
std::unique_ptr<ModelFile> openTorchProgram(const std::string& path);

/// Adds each bounded range of a program that the user has not narrowed. Fails for an extent that
/// the program was not exported for.
ImportOptions withRangesOfProgram(ImportOptions options, const ModelSummary& program);

}  // namespace hone
