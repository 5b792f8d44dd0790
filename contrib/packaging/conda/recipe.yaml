# For rattler-build, with the channel conda-forge. It builds the working tree, less what .gitignore names.
package:
  name: shunt
  version: 0.2.0

source:
  path: ../../..

build:
  number: 0
  skip: not linux
  script: build.sh

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ compiler('fortran') }}
    - ${{ stdlib('c') }}
    - autoconf
    - automake
    - libtool
    - make
    - pkg-config
    - python >=3.9
  host:
    - elfutils
    - isa-l
    - libfabric-devel
    - libhwloc
    - libiconv  # its header comes before the C library's
    - libltdl
    - libpmix-devel 5.*
    - libtool  # for ltdl.h
    - nlohmann_json
    - rdma-core
    # The pkg-config files of the libraries above ask for these.
    - libxml2-devel
    - zlib
  ignore_run_exports:
    from_package:
      - libxml2-devel
      - zlib
  run:
    - libltdl
    - python >=3.9  # for shunt_log
  # Each has an mpirun and an mpi.h too. Shunt's mpirun runs their programs from an environment of their own.
  run_constraints:
    - impi_rt <0.0a0
    - mpich <0.0a0
    - mvapich <0.0a0
    - openmpi <0.0a0
  run_exports:
    - ${{ pin_subpackage('shunt', upper_bound=None) }}

tests:
  - package_contents:
      files:
        - bin/mpirun
        - include/mpi_f08.mod
        - lib/shunt/mca_btl_ofi.so
        - lib/shunt/mca_btl_openib.so
        - share/shunt/valgrind.supp
  - requirements:
      run:
        - gxx
    files:
      source:
        - test/programs/checked*
    script:
      - mpicxx -std=c++20 -o checked test/programs/checked.cpp
      - mpirun --timeout 300 --bind-to none -n 2 ./checked --rounds 10 --collectives

about:
  summary: An MPI library whose jobs survive the loss of a NIC, a cable or an HCA
  license: MIT
  license_file: LICENSE
