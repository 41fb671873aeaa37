add_executable(replay plan.c player.c)
target_link_libraries(replay PRIVATE standin)
