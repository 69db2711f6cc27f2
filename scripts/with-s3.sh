#!/usr/bin/env bash
# Usage: with-s3.sh PORT COMMAND...
# Runs the command with Ceph's S3 gateway at BATCHWRIGHT_TEST_S3, and then stops that. The cluster has one node, keeps its
# objects in memory and listens only on loopback, on PORT, on PORT + 1 and on some of the 20 ports after those.
# It needs Debian's ceph-mon, ceph-osd, ceph-common and radosgw.
set -euo pipefail
port=${1:?Give a port, and then a command.}
shift
home=$(mktemp -d)
daemons=()

finish() {
  # Nothing of theirs is worth a clean shutdown.
  [ ${#daemons[@]} = 0 ] || { kill -KILL "${daemons[@]}" && wait; } 2>/dev/null || true
  rm -rf "$home"
}
trap finish EXIT

# Usage: in_cluster PROGRAM ARGUMENT... Runs one of Ceph's programs to its end, and shows the log if it fails.
in_cluster() {
  timeout 180 "$@" --conf "$home/conf" </dev/null >>"$home/log" 2>&1 && return
  tail -n 40 "$home/log" >&2
  echo "The S3 gateway did not start: $1 failed." >&2
  return 1
}

daemon() {
  "$@" --conf "$home/conf" -f </dev/null >>"$home/log" 2>&1 &
  daemons+=($!)
}

mkdir "$home"/{monitor,objects,gateway}
cat >"$home/conf" <<EOF
[global]
fsid = $(</proc/sys/kernel/random/uuid)
run_dir = $home
admin_socket =
log_file = $home/log
mon_cluster_log_file = $home/log

mon_host = [v2:127.0.0.1:$((port + 1))]
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
public_network = 127.0.0.0/8
cluster_network = 127.0.0.0/8
ms_bind_msgr1 = false
ms_bind_port_min = $((port + 2))
ms_bind_port_max = $((port + 21))
ms_mon_client_mode = crc
auth_client_required = none
auth_cluster_required = none
auth_service_required = none

# One copy of each object, in one placement group for each pool.
mon_allow_pool_size_one = true
osd_pool_default_size = 1
osd_pool_default_pg_num = 1
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0

[mon]
mon_data = $home/monitor
mon_data_avail_crit = 1
public_addr = 127.0.0.1:$((port + 1))

[osd]
osd_data = $home/objects
osd_objectstore = memstore
memstore_device_bytes = $((8 << 30))

[client]
rgw_data = $home/gateway
rgw_frontends = beast endpoint=127.0.0.1:$port tcp_nodelay=1
# By default the memory of a removed object is freed after two hours.
rgw_gc_obj_min_wait = 60
rgw_gc_processor_period = 60
EOF

secret=$(</proc/sys/kernel/random/uuid)
in_cluster ceph-mon -i only --mkfs
daemon ceph-mon -i only
in_cluster ceph osd create
in_cluster ceph-osd -i 0 --mkfs
daemon ceph-osd -i 0
# This makes the gateway's pools, so it comes first.
in_cluster radosgw-admin user create --uid=tests --display-name=Tests --access-key=tests --secret-key="$secret"
daemon radosgw --name client.admin
curl --silent --show-error --noproxy '*' --output /dev/null --retry 120 --retry-delay 1 --retry-connrefused \
  "http://127.0.0.1:$port" 2>>"$home/log" || { tail -n 40 "$home/log" >&2 && exit 1; }

BATCHWRIGHT_TEST_S3="http://tests:$secret@127.0.0.1:$port" "$@"
