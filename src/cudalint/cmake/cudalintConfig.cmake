# For find_package(cudalint). With the folder in CMAKE_MODULE_PATH, include(cudalint) does the same.
include("${CMAKE_CURRENT_LIST_DIR}/cudalint.cmake")
