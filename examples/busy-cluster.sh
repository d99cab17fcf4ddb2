#!/bin/bash
# Fills a local cluster of 12 nodes with real jobs, and prints a link to the viewer:
#
#     examples/busy-cluster.sh [SECONDS] [USER]...
#
# It stays up until Ctrl-C, or for SECONDS, and takes less than one CPU and 1 GB. Root can name users to own the jobs.
# Inside a `qorum local` of 12 or more nodes it fills that one, and what it adds stays there.
set -euo pipefail

fail() {
    echo "busy-cluster.sh: $1" >&2
    exit 2
}

arguments=("$@")
seconds=
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    seconds=$((10#$1))
    shift
fi
users=("$@")
for user in "${users[@]}"; do
    [[ $user != -* ]] || fail "usage: busy-cluster.sh [SECONDS] [USER]..."
    ((EUID == 0)) || fail "only root can run jobs as $user"
    uid=$(id -u "$user" 2>/dev/null) || fail "there is no user $user"
    ((uid >= 1000)) || fail "$user is not an ordinary user"
done

# Anywhere else, the commands below would reach a real cluster.
if [[ ${QORUM_SOCKET:-} != /tmp/qorum-*/login/* ]]; then
    command -v qorum >/dev/null || fail "qorum is not on PATH"
    exec qorum local --nodes 12 --ncpus 4 --mem 8gb -- bash "$0" "${arguments[@]}"
fi
pbsnodes node12 >/dev/null 2>&1 || fail "this cluster needs --nodes 12 --ncpus 4 --mem 8gb"
trap 'exit 0' HUP INT TERM
cd /

# The body of each job: for so many seconds, use this percentage of a CPU and grow to so many megabytes.
work() {
    local length=$1 percent=$2 megabytes=$3 step
    for step in 0 1 2 3; do
        # dd holds its buffer for as long as nothing reads the pipe.
        # shellcheck disable=SC2216
        (sleep "$step" && dd if=/dev/zero bs="$((megabytes * 256))K" count=1 | sleep "$length") &
    done
    while ((SECONDS < length)); do
        local busy=$((percent * (10 + RANDOM % 21) + 1))
        timeout "${busy}e-3" sh -c 'while :; do :; done'
        sleep "$((2000 - busy))e-3"
    done
}

# submit OWNER NAME ACCOUNT 'SECONDS PERCENT MEGABYTES [STATUS]' [QSUB OPTION]... sets $job. OWNER is a number.
submit() {
    local as=() length percent megabytes status
    ((${#users[@]} == 0)) || as=(runuser -u "${users[$1 % ${#users[@]}]}" --)
    read -r length percent megabytes status <<<"$4"
    # As a command and not a script, so that no profile runs.
    job=$("${as[@]}" qsub -N "$2" -A "$3" -j oe -o /dev/null "${@:5}" -- \
        /bin/bash -c "$(declare -f work); work $length $percent $megabytes; exit ${status:-0}")
}

for queue in short long gpu; do
    qstat -Q "$queue" >/dev/null 2>&1 || qmgr -c "create queue $queue queue_type = execution"
    qmgr -c "set queue $queue enabled = true, started = true"
done
qmgr <<'QMGR'
set server default_chunk.mem = 200mb
set server resources_default.walltime = 02:00:00
set server backfill_depth = 2
set queue short resources_max.walltime = 01:00:00
set queue short max_run = [o:PBS_ALL=7]
set queue long resources_max.walltime = 72:00:00
set node node10 resources_available.ngpus = 2
set node node11 resources_available.ngpus = 2
QMGR
pbsnodes -o -C 'DIMM B2 reports errors, replacement ordered' node12

# Jobs that end at once, for the history.
submit 0 fastqc genomics '2 10 12' -l ncpus=1,mem=32mb,walltime=00:10:00
submit 1 mesh-check climate '1 10 8 1' -l ncpus=1,mem=64mb,walltime=00:05:00
submit 2 build-lammps materials '6 5 16' -l ncpus=2,mem=3gb,walltime=04:00:00

# Jobs that ask for much and use little.
submit 1 wrf-forecast climate '10000 12 40' -q long -l select=3:ncpus=4:mpiprocs=4:mem=6gb,walltime=03:00:00
forecast=$job
submit 2 jupyter materials '14000 0 12' -q long -l ncpus=4,mem=7gb,walltime=04:00:00
submit 0 spades-assembly genomics '8000 6 48' -q long -l ncpus=3,mem=6gb,walltime=02:30:00
submit 2 train-resnet vision '5000 6 32' -q gpu -l select=1:ncpus=2:ngpus=2:mem=4gb,walltime=01:30:00

# A job that asks for nothing, and comes close to the default memory.
submit 0 analysis.R genomics '7000 5 182'

# Jobs of one CPU, which is the least that a job can ask for.
submit 1 regrid-era5 climate '3400 5 24' -l ncpus=1,mem=40mb,walltime=01:00:00
submit 2 vasp-relax materials '7000 8 28' -q long -l ncpus=1,mem=48mb,walltime=02:00:00
submit 0 blast-nr genomics '2500 4 20' -l ncpus=1,mem=1gb,walltime=00:45:00
submit 2 embed-images vision '4000 3 16' -q gpu -l select=1:ncpus=1:ngpus=1:mem=1gb,walltime=01:15:00
submit 0 bwa-align genomics '45 3 12' -q short -J 1-200%4 -l ncpus=1,mem=512mb,walltime=00:20:00

# The wide jobs must find the others running, or they would start first.
while [[ $(qstat -f "$job") != *"job_state = B"* ]]; do sleep 0.2; done
pbs_rsub -I 10 -N mpi-course -R "$(date -d '+90 minutes' +%Y%m%d%H%M)" -D 01:30:00 -l select=2:ncpus=4:mem=4gb \
    >/dev/null

# Jobs that wait, each for another cause.
submit 1 ocean-spinup climate '600 10 24' -q long -l select=11:ncpus=4:mpiprocs=4:mem=4gb,walltime=02:00:00
submit 2 finetune-vit vision '900 5 24' -q gpu -l select=1:ncpus=2:ngpus=2:mem=4gb,walltime=01:00:00
submit 2 md-anneal materials '900 5 24' -q long -l select=2:ncpus=4:mem=2gb,walltime=24:00:00
submit 0 gatk-joint-call genomics '900 5 24' -q long -l ncpus=4,mem=6gb,walltime=12:00:00
submit 1 plot-forecast climate '60 5 16' -W "depend=afterok:$forecast" -l ncpus=1,mem=256mb,walltime=00:15:00
submit 2 phonon-bands materials '60 5 16' -h -l ncpus=2,mem=1gb,walltime=03:00:00
submit 0 nightly-archive genomics '60 2 8' -a "$(date -d '+5 hours' +%Y%m%d%H%M)" -l ncpus=1,walltime=00:30:00

echo 'The cluster is busy. This link opens the viewer:'
qorum view
echo "For a fresh link: QORUM_SOCKET=$QORUM_SOCKET qorum view"
[[ $seconds ]] || echo 'Press Ctrl-C to stop.'

# Short jobs come and go, and one in eight fails.
names=(call-variants extract-tiles dft-scan) accounts=(genomics climate materials)
SECONDS=0
while [[ -z $seconds ]] || ((SECONDS < seconds)); do
    if ((SECONDS >= ${next:-0})); then
        next=$((SECONDS + 6 + RANDOM % 12)) owner=$((RANDOM % 3))
        waiting=$(qselect -q short -s Q | wc -l) || continue
        ((waiting < 10)) || continue
        submit "$owner" "${names[owner]}" "${accounts[owner]}" "$((15 + RANDOM % 30)) 4 12 $((RANDOM % 8 == 0))" \
            -q short -l "ncpus=$((RANDOM % 4 ? 1 : 3)),mem=$((256 << RANDOM % 4))mb,walltime=00:10:00" || true
    fi
    sleep 1
done
