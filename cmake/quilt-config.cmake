# What find_package(quilt) reads.
include(${CMAKE_CURRENT_LIST_DIR}/quilt-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/quilt-sim.cmake)
