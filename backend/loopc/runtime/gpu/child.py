"""The process that turns GPU IR into assembly: a job as JSON in, a list of listings out.

LLVM's options are global to a process, and its GPU back ends abort on what they dislike. This
file is run by its path and imports nothing of loopc, so that it starts quickly.
"""

import json
import sys

import llvmlite.binding as llvm


def main() -> None:
    job = json.load(sys.stdin)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for flag in job["flags"]:
        llvm.set_option("loopc", flag)
    target = llvm.Target.from_triple(job["triple"])
    machine = target.create_target_machine(cpu=job["chip"], opt=3, codemodel="default")
    machine.set_asm_verbosity(True)
    header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{job["triple"]}"\n'
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0))
    listings = []
    for text in job["modules"]:
        module = llvm.parse_assembly(header + text)
        module.verify()
        passes.run(module, builder)
        listings.append(machine.emit_assembly(module))
    json.dump(listings, sys.stdout)


if __name__ == "__main__":
    main()
