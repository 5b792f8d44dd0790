"""Shunt's ofi BTL beside Open MPI's ofi MTL, on the tcp provider of one libfabric."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from .libraries import LAB_ENVIRONMENT, BenchError, Library, OpenMpi, Shunt, lab_placement, mca
from .one_host import KIB, MIB, chosen, with_unlisted
from .results import Row, Session, collect, gigabytes_per_second, microseconds, print_comparison, size_text
from .two_hosts import LAB, require_lab

NO_WORSE = {"ofi": 1.0}

ROWS = [
    *(
        Row(f"Latency {size_text(size)}, µs", f"latency:{size}", microseconds, NO_WORSE)
        for size in (8, KIB, 16 * KIB, 64 * KIB, MIB)
    ),
    Row("Rate 8 B, window 64, M/s", "one-way:8", lambda seconds: 1e-6 / seconds, NO_WORSE),
    *(
        Row(f"Bandwidth {size_text(size)}, GB/s", f"one-way:{size}", gigabytes_per_second(size), NO_WORSE)
        for size in (4 * KIB, 64 * KIB, 256 * KIB, 4 * MIB)
    ),
    Row("Allreduce 8 B, µs", "allreduce:8", microseconds, NO_WORSE),
    Row("Allreduce 1 MiB, µs", f"allreduce:{MIB}", microseconds, NO_WORSE),
]


@dataclass(frozen=True)
class OnLibfabric(Library):
    """Another library, kept to the tcp provider on one rail. Open MPI 5 cannot use that provider on loopback."""

    base: Library
    libfabric: Path | None  # for Shunt to use in place of the system's

    @staticmethod
    def of(base: Library, libfabric: Path | None) -> OnLibfabric:
        return OnLibfabric(base.name, base.description, base.mpirun, base.compiler, base.program, base, libfabric)

    @property
    def is_reference(self) -> bool:
        return self.base.is_reference

    @property
    def is_under_test(self) -> bool:
        return self.base.is_under_test

    def command(self, transport: str, ranks: int) -> list[str]:
        start = [str(LAB), "--back-to-back", "2", str(self.mpirun), *lab_placement(2, ranks)]
        if isinstance(self.base, OpenMpi):
            return [*start, *mca(pml="cm", mtl="ofi", mtl_ofi_provider_include="tcp", btl="self", osc="^ucx")]
        preload = ["-x", f"LD_PRELOAD={self.libfabric}"] if self.libfabric else []
        return [*start, *mca(btl="self,ofi", btl_ofi_provider_include="tcp"), *preload]

    def environment(self, transport: str) -> dict[str, str]:
        return {**self.base.environment("tcp"), **LAB_ENVIRONMENT, "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "rail0"}


def own_libfabric(peer: Library) -> Path | None:
    path = peer.mpirun.parent.parent / "lib/libfabric.so.1"
    return path if path.exists() else None


def ofi(session: Session) -> None:
    """in the two-host lab: the ofi BTL against each Open MPI's ofi MTL, on that one's libfabric"""
    shunts = [library for library in session.libraries if isinstance(library, Shunt)]
    if any(not any(shunt.mpirun.parent.parent.glob("lib*/**/shunt/mca_btl_ofi.so")) for shunt in shunts):
        raise BenchError("this Shunt has no ofi BTL: install libfabric-dev and run configure again")
    require_lab()
    peers = [library for library in session.libraries if library.is_reference]
    wanted = chosen(session, with_unlisted(session, ROWS))
    keys = [row.key for row in wanted]
    session = replace(session, transports=["ofi"])
    for beside in [[peer] for peer in peers] or [[]]:
        libfabric = own_libfabric(beside[0]) if beside else None
        libraries = [OnLibfabric.of(library, libfabric) for library in (*shunts, *beside)]
        results = collect(session, keys, repeats=13, seconds=0.04, libraries=libraries, on_one_host=False)
        title = f"The tcp provider of {libfabric or 'the libfabric of the system'}"
        print_comparison(session, title, [(row, results) for row in wanted], reference="MTL")
