EXTRA_DIST += \
	contrib/bench \
	contrib/benchmark/__init__.py \
	contrib/benchmark/bench.c \
	contrib/benchmark/harness.h \
	contrib/benchmark/languages.F90 \
	contrib/benchmark/languages.c \
	contrib/benchmark/languages.py \
	contrib/benchmark/libfabric.py \
	contrib/benchmark/libraries.py \
	contrib/benchmark/main.py \
	contrib/benchmark/one_host.py \
	contrib/benchmark/other_abis.py \
	contrib/benchmark/patterns.c \
	contrib/benchmark/patterns.py \
	contrib/benchmark/plot.py \
	contrib/benchmark/recovery.c \
	contrib/benchmark/recovery.py \
	contrib/benchmark/results.py \
	contrib/benchmark/scale.py \
	contrib/benchmark/scenario.py \
	contrib/benchmark/sick_rails.py \
	contrib/benchmark/traffic.c \
	contrib/benchmark/trial.py \
	contrib/benchmark/two_hosts.py
