#!/usr/bin/env bash
# Run by rattler-build, in a copy of the source.
set -euo pipefail

autoreconf -fi
mkdir -p build-conda
cd build-conda
# What is asked for by name is an error if it cannot be built.
../configure --prefix="$PREFIX" --disable-dependency-tracking --enable-fortran --with-openib --with-ofi --without-ugni \
    FCFLAGS="$FFLAGS" PYTHON="$BUILD_PREFIX/bin/python3"
# By their plain names, the wrappers find the environment's compilers if it has any, and otherwise the system's.
make -j"$CPU_COUNT" WRAPPER_CC=gcc WRAPPER_CXX=g++ WRAPPER_FC=gfortran
make install

# The name belongs to conda's own pkg-config.
rm "$PREFIX/bin/pkg-config"
find "$PREFIX/lib/shunt" "$PREFIX"/lib/libmpi*_abi.la -name '*.la' -delete
