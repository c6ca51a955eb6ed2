# quilt::sim is the same headers for a host compiler, with what the simulator needs. It exists where Boost.Context does,
# which only the project that uses Quilt can know.
find_package(Boost CONFIG QUIET COMPONENTS context)
if(TARGET Boost::context AND NOT TARGET quilt::sim)
  add_library(quilt_sim INTERFACE)
  add_library(quilt::sim ALIAS quilt_sim)
  target_link_libraries(quilt_sim INTERFACE quilt::quilt Boost::context)
  target_compile_options(quilt_sim INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-psabi>)  # a note about GCC 4.6
endif()
