deepscale_test(record_test SOURCES record_test.cpp USES deepscale_agent)
deepscale_test(metrics_test SOURCES metrics_test.cpp USES deepscale_operator)
