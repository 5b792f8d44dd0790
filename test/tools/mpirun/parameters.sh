#!/usr/bin/env bash
# Parameters from each source, mistakes in them, plugins that cannot be used, and shunt_info.
source "$(dirname "$0")/common.sh"

echo "each source outranks the ones before it"
cp -a "$SHUNT_PREFIX" copy
mkdir -p copy/etc .shunt
name=btl_base_verbose
# in_force VALUE SOURCE MPIRUN-OPTION...
in_force() {
    succeeds env LD_LIBRARY_PATH=copy/lib LD_PRELOAD= copy/bin/mpirun "${@:3}" -n 2 copy/probe
    expect_count 1 "^shunt: rank 0 on .*: $name=$1 \($2\)$" err
}
copy/bin/mpicc -o copy/probe "$SHUNT_SOURCE/test/tools/mpirun/probe.c"
(
    export SHUNT_MCA_mpi_show_mca_params=all
    in_force 0 default
    echo "$name = 00" >copy/etc/shunt-mca-params.conf
    in_force 00 '.*/copy/etc/shunt-mca-params.conf, line 1'
    printf '\xEF\xBB\xBF# mine\r\n\t%s\t=\t"0x0"  # quiet' $name >.shunt/mca-params.conf
    in_force 0x0 '.*/.shunt/mca-params.conf, line 2'
    echo "--mca $name 0k" >tuning
    in_force 0k 'tuning, line 1' --tune tuning
    export OMPI_MCA_$name=0m
    in_force 0m "environment OMPI_MCA_$name" --tune tuning
    export SHUNT_MCA_$name=0g
    in_force 0g "environment SHUNT_MCA_$name" --tune tuning
    in_force 000 'command line' --tune tuning --mca $name 000
)
rm .shunt/mca-params.conf

echo "a mistyped name warns once, and suggests the nearest"
succeeds mpirun --mca btl_tcp_if_inclde lo --mca btl ^tpc -n 3 ./probe
expect_count 1 'unknown parameter btl_tcp_if_inclde \(command line\). Did you mean btl_tcp_if_include\?' err
expect_count 1 'no btl component tpc to leave out.*Did you mean tcp\?' err
quietly env OMPI_MCA_orte_tmpdir_base=/tmp mpirun --mca pml ob1 --mca btl self,vader --mca btl_tcp_if_include lo \
    --mca btl_vader_eager_limit 4k -n 2 ./probe
echo 'btl_vader_backing_directory = /tmp' >vader
succeeds env OMPI_MCA_btl_vader_single_copy_mechanism=none mpirun --tune vader --mca btl_vader_eager_limt 4k -n 1 ./probe
expect "btl_sm_eager_limt .command line., which is Shunt's name for btl_vader_eager_limt. Did you mean btl_sm_eager_limit" err
expect 'name for btl_vader_single_copy_mechanism. Did you mean btl_sm_single_copy\?' err
expect 'vader, line 1.*name for btl_vader_backing_directory. shunt_info --param btl sm lists' err

succeeds mpirun --mca hwloc_base_binding_polcy none --mca plm_rsh_agent ssh --mca rmaps_base_oversubscribe 1 -n 2 ./probe
expect_count 1 'unknown parameter' err
expect 'Did you mean hwloc_base_binding_policy\?' err

echo "what a site exports for Open MPI stops no job"
succeeds env OMPI_MCA_pml=ucx OMPI_MCA_coll=basic,tuned,libnbc MPIEXEC_TIMEOUT= mpirun -n 2 ./probe
expect_count 1 'ignoring ucx in OMPI_MCA_pml' err
expect_count 1 'ignoring basic, libnbc in OMPI_MCA_coll' err

echo "a bad value stops the job"
stops() { ! timeout 120 "${@:2}" >out 2>err && expect "$1" err && refute '^rank' out; }
stops 'bml_report cannot be "maybe" \(command line\): it must be 0 or 1' mpirun --mca bml_report maybe -n 2 ./probe ||
    fail "a bad boolean was taken"
stops 'btl_tcp_sndbuf cannot be "12q" \(environment SHUNT_MCA_btl_tcp_sndbuf\): it must be an integer' \
    env SHUNT_MCA_btl_tcp_sndbuf=12q ./probe || fail "a plugin's bad integer was taken"
stops 'btl cannot be "self,\^tcp".*only at its start' mpirun --mca btl self,^tcp -n 2 ./probe || fail "a late ^ was taken"
stops 'no mca_btl_tpc.so .*Did you mean tcp\?' mpirun --mca btl self,tpc -n 2 ./probe || fail "a missing BTL was taken"
stops 'pml cannot be "ucx"' mpirun --mca pml ucx -n 1 ./probe || fail "a missing PML was taken"
stops '/dev/zero is larger than 4 MiB' mpirun --tune /dev/zero ./probe || fail "an endless file was taken"

echo "a plugin that cannot be used is skipped with a reason, unless it was asked for"
mkdir plugins
# plugin NAME C-SOURCE
plugin() { mpicc -shared -fPIC -include shunt/component.h -x c - -o "plugins/mca_btl_$1.so" <<<"$2"; }
plugin future 'static const shunt_component c = {99, 999, "btl", "future"};
    const shunt_component* shunt_component_v1(void) { return &c; }'
plugin foreign 'int something_else;'
plugin unlinked 'const shunt_component* absent(void); const shunt_component* shunt_component_v1(void) { return absent(); }'
head -c 5000 "$SHUNT_PREFIX/lib/shunt/mca_btl_tcp.so" >plugins/mca_btl_short.so
cp "$SHUNT_PREFIX/lib/shunt/mca_btl_self.so" plugins/mca_btl_renamed.so
echo text >plugins/mca_btl_text.so
succeeds mpirun --mca mca_base_component_path plugins -n 2 ./probe
mv err skipped
succeeds shunt_info --mca mca_base_component_path plugins --parsable
while read -r which reason; do
    expect_count 1 "skipping the plugin plugins/mca_btl_$which.so: .*$reason" skipped
    expect "^component:btl:$which:reason:.*$reason" out
done <<'END'
future version 99
foreign does not export shunt_component_v1
unlinked undefined symbol: absent
short cut short
renamed must be mca_btl_self.so
text too short
END
stops 'future was asked for.*version 99' mpirun --mca mca_base_component_path plugins --mca btl self,future ./probe ||
    fail "a named plugin was skipped"

echo "shunt_info"
quietly shunt_info
for component in 'btl self' 'btl sm' 'btl tcp'; do expect "^$component " out; done
quietly env SHUNT_MCA_btl_tcp_sndbuf=1m shunt_info --param btl tcp
expect '^btl_tcp_sndbuf = "1m" \(environment SHUNT_MCA_btl_tcp_sndbuf; default "' out
refute '^(btl_sm|mpi)_' out
quietly shunt_info --all --json --mca btl_tcp_if_include $'"\\\t'
python3 - <<'END'
import json
parameters = {p["name"]: p for p in json.load(open("out"))["parameters"]}
assert {"btl", "bml_report", "mpi_hang_report", "mpirun_kill_delay", "pml_ob1_outage_timeout"} <= set(parameters)
assert all(p["help"] for p in parameters.values())
given = parameters["btl_tcp_if_include"]
assert (given["type"], given["value"], given["source"]) == ("text", '"\\\t', "command line"), given
END
expect_status 1 shunt_info --param btl tpc
expect 'Did you mean btl_tcp\?' err
expect_status 1 env SHUNT_MCA_btl_tcp_sndbuf=-1 shunt_info --all
expect 'btl_tcp_sndbuf cannot be "-1"' err
