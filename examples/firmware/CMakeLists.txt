# Two models in one C++ firmware, on a board that QEMU emulates. docs/library.md has the commands.
cmake_minimum_required(VERSION 3.20)
project(firmware C CXX)

find_program(EDGEWRIGHT edgewright REQUIRED)

function(add_model name file)
  execute_process(
    COMMAND "${EDGEWRIGHT}" compile "${file}" -t ${CHIP} --set ram=1MiB --name ${name} -o "${CMAKE_BINARY_DIR}/${name}"
    COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  include("${CMAKE_BINARY_DIR}/${name}/${name}.cmake")
endfunction()

add_model(digits "${CMAKE_SOURCE_DIR}/../digits/digits_int8.onnx")
add_model(land "${CMAKE_SOURCE_DIR}/../aerial/land_int8.onnx")

add_executable(firmware main.cpp board.c)
target_compile_options(firmware PRIVATE -Os -Wall -Wextra -fno-exceptions)
target_link_options(firmware PRIVATE -nostdlib -Wl,--defsym=BASE=${BASE} "-T${CMAKE_SOURCE_DIR}/board.ld")
target_link_libraries(firmware PRIVATE edgewright::digits edgewright::land gcc)

add_custom_target(run ${QEMU} -nographic -monitor none -serial none -semihosting -kernel $<TARGET_FILE:firmware> VERBATIM)
