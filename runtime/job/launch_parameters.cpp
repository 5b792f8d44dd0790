#include "runtime/job/launch_parameters.hpp"

namespace shunt::launch {

const Parameter binding_policy(
    {"hwloc_base_binding_policy", SHUNT_PARAMETER_TEXT, "",
     "What mpirun binds each rank to, as with --bind-to: none, hwthread, core, l1cache, l2cache, l3cache, numa or "
     "package. If empty, a core of its own when there are enough free ones, and otherwise none."});

const Parameter mapping_policy(
    {"rmaps_base_mapping_policy", SHUNT_PARAMETER_TEXT, "",
     "How mpirun spreads ranks, as with --map-by: slot, node, a level that --bind-to takes, or ppr:N:LEVEL, any of "
     "them with :PE=CORES. If empty, on consecutive cores."});

const Parameter ranking_policy(
    {"rmaps_base_ranking_policy", SHUNT_PARAMETER_TEXT, "",
     "How mpirun numbers the ranks that it has spread, as with --rank-by: slot, node, fill, span or a level that "
     "--bind-to takes. If empty, in the order in which they were spread."});

const Parameter core_list({"hwloc_base_cpu_list", SHUNT_PARAMETER_TEXT, "",
                           "The cores of each host that mpirun keeps the ranks to, as with --cpu-set. If empty, all."});

const Parameter threads_as_cores(
    {"hwloc_base_use_hwthreads_as_cpus", SHUNT_PARAMETER_BOOLEAN, "false",
     "Whether mpirun counts and binds by hardware threads in place of cores, as with --use-hwthread-cpus."});

const Parameter report_bindings({"hwloc_base_report_bindings", SHUNT_PARAMETER_BOOLEAN, "false",
                                 "Whether mpirun prints where it binds each rank, as with --report-bindings."});

const Parameter variable_list(
    {"mca_base_env_list", SHUNT_PARAMETER_TEXT, "",
     "Variables that mpirun puts in the ranks' environment, each as NAME or NAME=VALUE. What -x or a --tune file sets "
     "outranks them."});

const Parameter variable_delimiter({"mca_base_env_list_delimiter", SHUNT_PARAMETER_TEXT, ";",
                                    "The character between the items of mca_base_env_list."});

const Parameter kill_delay({"mpirun_kill_delay", SHUNT_PARAMETER_SECONDS, "2",
                            "How long mpirun lets ranks tidy up after it signals them to end, before it kills them."});

const Parameter chosen_launcher(
    {"mpirun_launcher", SHUNT_PARAMETER_TEXT, "",
     "The program to which mpirun hands the job: prterun, orterun, mpiexec.hydra (or hydra) or srun, by name or path, "
     "or none to stay on this "
     "host. If empty, srun in a Slurm allocation, and for other hosts the first of the other three on PATH."});

const Parameter trust_pmi_mapping({"mpi_pmi_trust_mapping", SHUNT_PARAMETER_BOOLEAN, "true",
                                   "Whether a session may take Hydra's or srun's word on which ranks share a host. If "
                                   "false, the first MPI_Session_init waits for all ranks, and they compare hosts. "
                                   "Hydra takes a host that its list names twice for two."});

const Parameter redirect(
    {"mpirun_redirect", SHUNT_PARAMETER_BOOLEAN, "true",
     "Whether mpirun and shunt_run give Shunt's libraries to a program that was built for Open MPI or MPICH, and end "
     "one that loads any other MPI library. If false, a program loads what it would without them."});

const Parameter fault_tolerance(
    {"mpi_ft_enable", SHUNT_PARAMETER_BOOLEAN, "false",
     "Whether the job goes on when a process dies, as with mpirun --with-ft ulfm. If false, a death ends the job."});

} // namespace shunt::launch
