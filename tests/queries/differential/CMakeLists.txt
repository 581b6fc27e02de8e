find_package(Protobuf REQUIRED)

set(descriptors ${PROJECT_BINARY_DIR}/gpuagg.protoset)
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/gpuagg/v1/*.proto)
add_custom_command(
  OUTPUT ${descriptors}
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --include_imports
          --descriptor_set_out=${descriptors} ${protos}
  DEPENDS ${protos})
add_custom_target(gpuagg_descriptors ALL DEPENDS ${descriptors})

set(python ${SYSTEM_PYTHON} -B)
set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus.jsonl.gz)
add_test(NAME differential_test
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/differential.py --build ${PROJECT_BINARY_DIR}
                 --queries 600 --record ${corpus})
set_tests_properties(differential_test PROPERTIES FIXTURES_SETUP differential_corpus)

add_test(NAME differential_numerics
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/differential.py --build ${PROJECT_BINARY_DIR}
                 --queries 1500 --seed 1000 --matching "numeric_[01].*numeric_[01]")

add_test(NAME differential_quotients
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/quotients.py --build ${PROJECT_BINARY_DIR}
                 --route resident)

add_test(NAME differential_many_keys
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/many_keys.py --build ${PROJECT_BINARY_DIR})

add_test(NAME differential_literals
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/literals.py --build ${PROJECT_BINARY_DIR})

add_test(NAME differential_shared_scans
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/shared_scans.py --build ${PROJECT_BINARY_DIR}
                 --server-flag=--chunk-rows=8192)

add_test(NAME differential_regexes
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/regexes.py --build ${PROJECT_BINARY_DIR})

add_test(NAME differential_times
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/times.py --build ${PROJECT_BINARY_DIR})
add_test(NAME differential_times_resident
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/times.py --build ${PROJECT_BINARY_DIR}
                 --seed 100 --route resident --server-flag=--chunk-rows=16)

add_test(NAME differential_texts
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/texts.py --build ${PROJECT_BINARY_DIR})
add_test(NAME differential_texts_tuning_gpu
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/texts.py --build ${PROJECT_BINARY_DIR}
                 --seed 2 --server-flag=--devices=cpu --server-flag=--tuning=gpu
                 --server-flag=--mask-scratch)

function(gpuagg_typed_values name)
  add_test(NAME differential_${name}
           COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/typed_values.py --build ${PROJECT_BINARY_DIR}
                   ${ARGN})
endfunction()

gpuagg_typed_values(typed_values)
gpuagg_typed_values(typed_values_resident --seed 100 --queries 400 --route resident --rows 70 3000
                    --server-flag=--devices=cpu --server-flag=--tuning=gpu)
gpuagg_typed_values(typed_values_large --seed 200 --queries 150 --route shared)

function(gpuagg_dashboards name)
  add_test(NAME differential_${name}
           COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/dashboards.py --build ${PROJECT_BINARY_DIR}
                   ${ARGN})
endfunction()

gpuagg_dashboards(dashboards)
gpuagg_dashboards(dashboards_small_chunks --seed 100 --server-flag=--chunk-rows=300 --no-indexes)
gpuagg_dashboards(dashboards_tuning_gpu --seed 200 --server-flag=--devices=cpu
                  --server-flag=--tuning=gpu)

function(gpuagg_joins name)
  add_test(NAME differential_${name}
           COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/joins.py --build ${PROJECT_BINARY_DIR}
                   ${ARGN})
endfunction()

gpuagg_joins(joins)
gpuagg_joins(joins_tuning_gpu --seed 10 --server-flag=--devices=cpu --server-flag=--tuning=gpu)
gpuagg_joins(joins_no_scratch --seed 20 --stars 4 --server-flag=--mask-scratch)
gpuagg_joins(joins_no_pool --seed 30 --stars 4 --server-flag=--pool-bytes=0)
gpuagg_joins(joins_small_chunks --seed 40 --stars 4 --server-flag=--chunk-rows=100)

function(gpuagg_large_calls name)
  add_test(NAME differential_${name}
           COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/large_calls.py --build ${PROJECT_BINARY_DIR}
                   --server-flag=--devices=cpu ${ARGN})
endfunction()

gpuagg_large_calls(large_calls)
# PoCL takes too long over the many launches of teams in the small room.
gpuagg_large_calls(large_calls_tuning_gpu --seed 2 --server-flag=--tuning=gpu
                   --rooms default halved)

add_test(NAME differential_aggregate_paths
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/aggregate_paths.py --build ${PROJECT_BINARY_DIR}
                 --server-flag=--devices=cpu)
add_test(NAME differential_aggregate_paths_tuning_gpu
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/aggregate_paths.py --build ${PROJECT_BINARY_DIR}
                 --server-flag=--devices=cpu --server-flag=--tuning=gpu --seed 2 --rooms default)

add_test(NAME stored_states_test
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/stored_states.py --build ${PROJECT_BINARY_DIR}
                 ${CMAKE_CURRENT_SOURCE_DIR}/version_1_states.json)

add_test(NAME sql_states_test
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/sql_states.py --build ${PROJECT_BINARY_DIR})

# The same cases, with the tables brought to the server in another way.
function(gpuagg_replay name)
  add_test(NAME differential_${name}
           COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/replay.py --build ${PROJECT_BINARY_DIR}
                   ${ARGN} ${corpus})
  set_tests_properties(differential_${name} PROPERTIES FIXTURES_REQUIRED differential_corpus)
endfunction()

gpuagg_replay(scan --route scan)
gpuagg_replay(resident --route resident --server-flag=--chunk-rows=7)
gpuagg_replay(small_pool --route resident --server-flag=--chunk-rows=20
              --server-flag=--pool-bytes=8K --outgrow-pool)
gpuagg_replay(shared --route shared --server-flag=--chunk-rows=100
              --server-flag=--pool-bytes=2M --outgrow-pool)
