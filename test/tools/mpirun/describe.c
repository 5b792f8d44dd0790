/* describe DESCRIPTION FILE: writes a made-up topology, such as "package:2 core:4 pu:2", for HWLOC_XMLFILE. */
#include <hwloc.h>

int main(int argc, char** argv) {
    hwloc_topology_t topology;
    if (argc != 3 || hwloc_topology_init(&topology) != 0) return 1;
    const int failed = hwloc_topology_set_synthetic(topology, argv[1]) != 0 || hwloc_topology_load(topology) != 0 ||
                       hwloc_topology_export_xml(topology, argv[2], 0) != 0;
    hwloc_topology_destroy(topology);
    return failed;
}
