# A relocatable package for find_package(quilt). Later releases keep earlier programs working.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package ${CMAKE_INSTALL_DATADIR}/cmake/quilt)
write_basic_package_version_file(quilt-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(DIRECTORY include/quilt TYPE INCLUDE)
install(TARGETS quilt EXPORT quilt-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT quilt-targets NAMESPACE quilt:: DESTINATION ${package})
install(FILES cmake/quilt-config.cmake cmake/quilt-sim.cmake ${PROJECT_BINARY_DIR}/quilt-config-version.cmake
        DESTINATION ${package})
install(FILES LICENSE TYPE DOC)
