find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
gpuagg_library(gpuagg_table LIBRARIES gpuagg_core Threads::Threads)
target_include_directories(gpuagg_table SYSTEM PRIVATE ${XXHASH_INCLUDE})
# At -O2, GCC does not vectorise a loop whose length it does not know.
set_source_files_properties(run.cc PROPERTIES COMPILE_OPTIONS -O3)
