"""Shunt's recipe for Spack 1.0 or later."""

from pathlib import Path

from spack.package import (
    EnvironmentModifications,
    LibraryList,
    Spec,
    conflicts,
    depends_on,
    filter_compiler_wrappers,
    find_libraries,
    license,
    provides,
    requires,
    run_after,
    variant,
    version,
)
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Shunt(AutotoolsPackage):  # type: ignore[misc]
    """An MPI library whose jobs survive the loss of a NIC, a cable or an HCA."""

    # The clone that holds this file. From a tarball, use spack dev-build.
    git = "file://" + str(Path(__file__).resolve()).partition("/contrib/packaging/")[0]

    license("MIT")

    version("main", branch="main")
    version("0.2.0", tag="v0.2.0")

    variant("fortran", default=True, description="Build the Fortran interfaces")
    variant("openib", default=True, description="Build the transport for InfiniBand and RoCE")
    variant("ofi", default=False, description="Build the transport for libfabric")

    provides("mpi@:5.0")

    requires("platform=linux")
    conflicts("%gcc@:10", msg="Shunt needs C++20")
    conflicts("%gcc@:11", when="+fortran", msg="The Fortran interfaces need gfortran 12")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("autoconf", type="build")
    depends_on("automake@1.16:", type="build")
    depends_on("m4", type="build")
    depends_on("nlohmann-json@3.7:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("python@3.9:", type=("build", "run"))
    depends_on("elfutils")
    depends_on("hwloc@2:")
    depends_on("iconv")
    depends_on("isa-l")
    depends_on("libtool")  # for libltdl too
    depends_on("pmix@4.1:")
    depends_on("rdma-core@35:", when="+openib")
    depends_on("libfabric@1.15:", when="+ofi")

    # Outside Spack, the wrappers must run the real compilers.
    filter_compiler_wrappers("mpicc", "mpicxx", "mpifort", relative_root="bin")

    def configure_args(self) -> list[str]:
        return [
            *self.enable_or_disable("fortran"),
            *self.with_or_without("openib"),
            *self.with_or_without("ofi"),
            "--without-ugni",
        ]

    def check(self) -> None:
        """The test suite needs network namespaces and a virtual machine, so it is left to contrib/check."""

    @run_after("install")  # type: ignore[misc]
    def remove_pkg_config_link(self) -> None:
        """In a view, the name belongs to the real pkg-config."""
        Path(self.prefix.bin, "pkg-config").unlink()

    @property
    def libs(self) -> LibraryList:
        return find_libraries("libmpi_abi", root=self.prefix, recursive=True)

    def setup_dependent_build_environment(self, env: EnvironmentModifications, dependent_spec: Spec) -> None:
        """A dependent is compiled through Spack's own wrappers."""
        module = dependent_spec.package.module
        for variable, wrapper in (("SHUNT_CC", "spack_cc"), ("SHUNT_CXX", "spack_cxx"), ("SHUNT_FC", "spack_fc")):
            if hasattr(module, wrapper):
                env.set(variable, getattr(module, wrapper))

    def setup_dependent_package(self, module: object, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        if self.spec.satisfies("+fortran"):
            self.spec.mpifc = self.spec.mpif77 = self.prefix.bin.mpifort
