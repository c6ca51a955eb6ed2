"""Optimize LLVM bitcode and generate an object file from it, through the C API of an LLVM library.

This is a program because two LLVMs cannot share a process.
"""

import argparse
import ctypes
import os
import sys
from ctypes import c_char_p, c_void_p

TRIPLE = b"amdgcn-amd-amdhsa"
# These are values of LLVMCodeGenOptLevel, LLVMRelocMode, LLVMCodeModel and LLVMCodeGenFileType.
O3, PIC, DEFAULT_MODEL, OBJECT_FILE = 3, 2, 0, 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("library", "chip", "bitcode", "output"):
        parser.add_argument(name, type=os.fsencode)
    args = parser.parse_args()
    llvm = ctypes.CDLL(os.fsdecode(args.library))

    def call(function: str, *arguments: object) -> None:
        """These functions return whether they failed, and say why in their last argument."""
        message = c_char_p()
        if llvm[function](*arguments, ctypes.byref(message)):
            sys.exit(f"{function}: {(message.value or b'').decode()}")

    def make(function: str, *arguments: object) -> c_void_p:
        made = c_void_p()
        call(function, *arguments, ctypes.byref(made))
        return made

    for component in ("TargetInfos", "Targets", "TargetMCs", "AsmPrinters", "AsmParsers"):
        llvm[f"LLVMInitializeAll{component}"]()
    llvm.LLVMParseCommandLineOptions(2, (c_char_p * 2)(b"", b"-amdgpu-internalize-symbols"), b"")  # as hipcc asks
    module = make("LLVMParseBitcode", make("LLVMCreateMemoryBufferWithContentsOfFile", args.bitcode))
    llvm.LLVMCreateTargetMachine.restype = c_void_p
    target = make("LLVMGetTargetFromTriple", TRIPLE)
    machine = c_void_p(llvm.LLVMCreateTargetMachine(target, TRIPLE, args.chip, b"", O3, PIC, DEFAULT_MODEL))
    llvm.LLVMCreatePassBuilderOptions.restype = llvm.LLVMRunPasses.restype = c_void_p
    if llvm.LLVMRunPasses(module, b"default<O3>", machine, c_void_p(llvm.LLVMCreatePassBuilderOptions())):
        sys.exit("LLVMRunPasses failed")
    call("LLVMTargetMachineEmitToFile", machine, module, args.output, OBJECT_FILE)


if __name__ == "__main__":
    main()
