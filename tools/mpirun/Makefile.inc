noinst_LTLIBRARIES += tools/mpirun/libmpirun.la
tools_mpirun_libmpirun_la_SOURCES = \
	tools/mpirun/launchers/forwarding.cpp tools/mpirun/launchers/forwarding.hpp \
	tools/mpirun/launchers/handoff.cpp tools/mpirun/launchers/handoff.hpp \
	tools/mpirun/launchers/hydra_command.cpp tools/mpirun/launchers/hydra_command.hpp \
	tools/mpirun/launchers/hydra_watch.cpp tools/mpirun/launchers/hydra_watch.hpp \
	tools/mpirun/launchers/layout.cpp tools/mpirun/launchers/layout.hpp \
	tools/mpirun/launchers/open_mpi_command.cpp tools/mpirun/launchers/open_mpi_command.hpp \
	tools/mpirun/launchers/srun_command.cpp tools/mpirun/launchers/srun_command.hpp \
	tools/mpirun/launchers/starter.cpp tools/mpirun/launchers/starter.hpp \
	tools/mpirun/launchers/starter_plan.cpp tools/mpirun/launchers/starter_plan.hpp \
	tools/mpirun/local/dynamic_requests.cpp tools/mpirun/local/dynamic_requests.hpp \
	tools/mpirun/local/local.cpp tools/mpirun/local/local.hpp \
	tools/mpirun/local/server.cpp tools/mpirun/local/server.hpp \
	tools/mpirun/options/allocation.cpp tools/mpirun/options/allocation.hpp \
	tools/mpirun/options/environment.cpp tools/mpirun/options/environment.hpp \
	tools/mpirun/options/flags.cpp tools/mpirun/options/flags.hpp \
	tools/mpirun/options/hosts.cpp tools/mpirun/options/hosts.hpp \
	tools/mpirun/options/options.cpp tools/mpirun/options/options.hpp \
	tools/mpirun/options/output_options.cpp tools/mpirun/options/output_options.hpp \
	tools/mpirun/options/slurm_hosts.cpp tools/mpirun/options/slurm_hosts.hpp \
	tools/mpirun/placement/binding.cpp tools/mpirun/placement/binding.hpp \
	tools/mpirun/placement/core_claims.cpp tools/mpirun/placement/core_claims.hpp \
	tools/mpirun/placement/job_map.cpp tools/mpirun/placement/job_map.hpp \
	tools/mpirun/placement/placement.cpp tools/mpirun/placement/placement.hpp \
	tools/mpirun/placement/rankfile.cpp tools/mpirun/placement/rankfile.hpp \
	tools/mpirun/processes/children.cpp tools/mpirun/processes/children.hpp \
	tools/mpirun/processes/coordinator.cpp tools/mpirun/processes/coordinator.hpp \
	tools/mpirun/processes/output.cpp tools/mpirun/processes/output.hpp \
	tools/mpirun/processes/rank.cpp tools/mpirun/processes/rank.hpp \
	tools/mpirun/processes/supervisor.cpp tools/mpirun/processes/supervisor.hpp

bin_PROGRAMS += tools/mpirun/mpirun
tools_mpirun_mpirun_SOURCES = tools/mpirun/main.cpp
tools_mpirun_mpirun_LDADD = tools/mpirun/libmpirun.la bindings/loader/libredirection.la libcore.la

dist_man_MANS += tools/mpirun/mpirun.1 tools/mpirun/mpiexec.1
bin_links += mpiexec:mpirun
EXTRA_DIST += tools/mpirun/README.md
