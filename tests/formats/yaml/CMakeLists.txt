deepscale_test(yaml_test SOURCES reader_test.cpp USES deepscale_yaml)
