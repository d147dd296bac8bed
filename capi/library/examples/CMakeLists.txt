cmake_minimum_required(VERSION 3.13)
project(launch C)

find_package(level-zero-rs 0.1 REQUIRED)
find_library(ZE_LOADER NAMES ze_loader libze_loader.so.1 REQUIRED)

add_executable(launch launch.c)
target_link_libraries(launch PRIVATE level-zero-rs::shared ${ZE_LOADER})

add_executable(launch_static launch.c)
target_link_libraries(launch_static PRIVATE level-zero-rs::static ${ZE_LOADER})
