#!/bin/sh
# Run beside a cluster with one node, in an empty folder. Prints a name and a value on each line, for
# confinement.rs to judge. It needs only busybox, so the same checks run in a guest.
# shellcheck disable=SC2016

# job NAME OPTIONS SCRIPT: submits it, and keeps its id in NAME.id.
job() {
    printf 'cd "$PBS_O_WORKDIR"\n%s\n' "$3" >"$1.sh"
    # shellcheck disable=SC2086
    qsub -N "$1" -o "$1.out" -e "$1.err" $2 -- /bin/sh "$PWD/$1.sh" >"$1.id"
}
attribute() { qstat -xfw "$(cat "$1.id")" | sed -n "s/^ *$2 = //p"; }
await() { until [ "$(attribute "$1" job_state)" = F ]; do sleep 0.2; done; }
await_file() { until [ -s "$1" ]; do sleep 0.1; done; }
# Holds so many megabytes for as long as the rest of the pipeline does not read.
hold() { echo "dd if=/dev/zero bs=$1M count=1 iflag=fullblock 2>/dev/null"; }

echo "enforced $(pbsnodes -a | sed -n 's/^ *enforced = //p')"

job neighbour '-l mem=100mb' "$(hold 50) | { dd bs=1 count=1 >begun; until [ -e go ]; do sleep 0.1; done; wc -c; }"
await_file begun
job hog '-l mem=60mb' "$(hold 200) | sleep 20; sleep 20; echo survived"
await hog
touch go
await neighbour
echo "hog_status $(attribute hog Exit_status)"
echo "hog_output $(cat hog.out)"
echo "hog_errors $(grep PBS: hog.err)"
echo "hog_comment $(attribute hog comment)"
echo "neighbour_status $(attribute neighbour Exit_status)"
echo "neighbour_bytes $(cat neighbour.out)"

job spinners '-l ncpus=1' 'for i in 1 2 3 4; do timeout 6 sh -c "while :; do :; done" & done; wait'
await spinners
echo "spinners_percent $(attribute spinners resources_used.cpupercent)"

job daemon '' '(setsid env -i sh -c "trap \"\" TERM HUP; echo \$\$ >daemon.pid; while :; do sleep 1; done" &)
until [ -s daemon.pid ]; do sleep 0.1; done'
await daemon
echo "daemon_lives $(kill -0 "$(cat daemon.pid)" 2>/dev/null && echo yes || echo no)"

# Two processes of 150 MB each, so that neither's own peak is the answer, and 10 s of CPU time with what
# filling them takes.
job load '-l select=1:ncpus=1:mem=500mb' "for i in 1 2; do sh -c 'echo \$\$ >>fillers; exec $(hold 150)' | sleep 300 & done"'
until [ "$(wc -l <fillers)" = 2 ]; do sleep 0.1; done 2>/dev/null
all="$$ $(cat fillers)" ticks=0
while [ $ticks -lt 1000 ]; do
    ticks=0
    for pid in $all; do
        read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s cu cs _ <"/proc/$pid/stat"
        ticks=$((ticks + u + s + cu + cs))
    done
done'
await load
echo "load_cput $(attribute load resources_used.cput)"
echo "load_mem $(attribute load resources_used.mem)"

job cache '-l mem=100mb' 'dd if=/dev/zero of=file bs=1M count=200 conv=fsync; cat file >/dev/null; sleep 1; rm file'
await cache
echo "cache_status $(attribute cache Exit_status)"
echo "cache_mem $(attribute cache resources_used.mem)"

[ -e "$GPU_FOLDER/gpu0" ] || exit 0
probe='printf %s "$CUDA_VISIBLE_DEVICES/$ROCR_VISIBLE_DEVICES:"
for device in gpu0 gpu1 other; do (: <"'"$GPU_FOLDER"'/$device") 2>/dev/null && printf " $device"; done; echo'
job first '-l ngpus=1,mem=50mb' "($probe) >first.seen; until [ -e done ]; do sleep 0.1; done"
await_file first.seen
CUDA_VISIBLE_DEVICES=0,1 job second '-V -l ngpus=1,mem=50mb' "$probe"
CUDA_VISIBLE_DEVICES=0,1 job none '-V -l mem=50mb' "$probe"
job both '-l ngpus=2' "$probe"
await second
await none
echo "gpus_waiting $(attribute both job_state)"
touch "done"
await both
echo "gpus_first $(cat first.seen)"
for name in second none both; do echo "gpus_$name $(cat $name.out)"; done
