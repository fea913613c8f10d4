deepscale_test(programs_test SOURCES code_test.cpp launchers_test.cpp work_test.cpp USES deepscale_agent deepscale_cli)
