shunt_log_tests = test/tools/shunt_log/made-up-logs.sh test/tools/shunt_log/real-faults.sh
TESTS += $(shunt_log_tests)
EXTRA_DIST += $(shunt_log_tests) test/tools/shunt_log/cases.py test/tools/shunt_log/cluster.py \
	test/tools/shunt_log/version-0.1.jsonl
