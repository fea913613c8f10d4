deepscale_test(operator_test SOURCES objects_test.cpp placement_test.cpp reconcile_test.cpp world.cpp USES deepscale_operator)
