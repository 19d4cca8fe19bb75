add_library(dscuda_sequences STATIC fasta.cpp scoring.cpp synthetic.cpp)

dscuda_cuda_program(dscuda_smith_waterman OUTPUT ${PROJECT_BINARY_DIR}/bin/dscuda-smith-waterman
                    SOURCES aligner.cu search.cu LIBRARIES dscuda_sequences FLAGS -O2)
add_dependencies(dscuda_workloads dscuda_smith_waterman)
