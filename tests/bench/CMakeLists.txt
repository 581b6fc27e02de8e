find_package(OpenCL REQUIRED)

add_executable(baselines baselines.cc)
target_link_libraries(baselines PRIVATE OpenCL::OpenCL)

find_package(Python3 REQUIRED)
add_test(NAME bench_report
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/report.py
          ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --seconds 0.05 --rows 20000)
