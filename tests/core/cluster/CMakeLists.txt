deepscale_test(cluster_test SOURCES cluster_test.cpp USES deepscale_core)
