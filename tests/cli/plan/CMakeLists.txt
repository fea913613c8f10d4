deepscale_test(plan_test SOURCES cost_model_test.cpp planning_test.cpp USES deepscale_operator)
