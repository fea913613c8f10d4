deepscale_test(cluster_test SOURCES cluster_test.cpp placement_test.cpp USES deepscale_core)
