#!/bin/sh
# Submits a job, shows it in qstat, and prints its output:
#
#     qorum local -- examples/first-job.sh
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
trap 'exit 1' HUP INT TERM
cd "$folder"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

cat >hello.pbs <<'SCRIPT'
#!/bin/sh
#PBS -N hello
#PBS -l select=1:ncpus=1:mem=100mb
#PBS -l walltime=00:01:00
#PBS -j oe
echo "Hello from job $PBS_JOBID on $(cat "$PBS_NODEFILE")"
sleep 1
SCRIPT

show cat hello.pbs
job=$(qsub hello.pbs)
printf '\n$ qsub hello.pbs\n%s\n' "$job"
show qstat

# Without -x, qstat fails for a job that has finished.
while qstat "$job" >/dev/null 2>&1; do sleep 0.1; done

show qstat -x "$job"
show cat "hello.o${job%%.*}"
