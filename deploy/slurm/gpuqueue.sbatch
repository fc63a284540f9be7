#!/bin/bash
# Runs `gpuqueue run ARGUMENTS` on every GPU of an allocation, across as many time limits as it takes:
#
#     sbatch --nodes 2 --gpus-per-node 4 gpuqueue.sbatch FILE.py:NAME INPUT -o OUTPUT
#
# Ask for GPUs in any of Slurm's ways. With none, it asks for one on each node when it first starts.
# Submit it with gpuqueue on PATH, from a folder that all nodes share. It also reads:
#     GPUQUEUE_INTERFACE     the network interface to use, such as ib0
#     GPUQUEUE_MAX_REQUEUES  how often to requeue before giving up (100)
#
#SBATCH --job-name=gpuqueue
#SBATCH --output=gpuqueue-%j.log
#SBATCH --open-mode=append
#SBATCH --time=04:00:00
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --no-kill
set -euo pipefail

readonly RESUMABLE=75 ENDED_BY_SIGTERM=143
readonly checkpoint=$PWD/gpuqueue-$SLURM_JOB_ID.checkpoint
readonly secrets=$PWD/gpuqueue-$SLURM_JOB_ID.tls
readonly requeues=${SLURM_RESTART_COUNT:-0}

say() { echo "gpuqueue.sbatch: $*" >&2; }

# One certificate is the authority, and is also what the scheduler, the workers and the client show.
make_secrets() (
    umask 077
    rm -rf "$secrets"
    mkdir "$secrets"
    openssl ecparam -name prime256v1 -genkey -noout -out "$secrets/key.pem"
    openssl req -x509 -days 365 -subj "/CN=gpuqueue-$SLURM_JOB_ID" -key "$secrets/key.pem" -out "$secrets/cert.pem"
)

for program in gpuqueue dask openssl; do
    command -v $program >/dev/null || { say "$program is not on PATH; activate its environment before sbatch"; exit 2; }
done

# No #SBATCH line can give a default, since each way to ask for GPUs makes Slurm refuse some of the others.
requeue_with_a_gpu() {
    say "no GPU was asked for; requeueing with one on each node"
    trap '' TERM # Slurm sends it on requeueing
    scontrol requeuehold "$SLURM_JOB_ID" || { say "submit it again with --gpus-per-node"; exit 2; }
    # A start time spares the two minutes for which Slurm would hold the job back.
    scontrol update "JobId=$SLURM_JOB_ID" Gres=gpu:1 StartTime=now+5 || { scancel "$SLURM_JOB_ID"; exit 2; }
    scontrol release "$SLURM_JOB_ID"
    exit $RESUMABLE
}

# A step gets the GPUs that its job asked for. Those that came unasked with --exclusive, it must name.
gpus=()
if [[ ! $(scontrol show job "$SLURM_JOB_ID") =~ TresPer[A-Za-z]*=[^[:space:]]*gpu ]]; then
    IFS=, read -ra held <<<"${SLURM_JOB_GPUS:-}"
    if ((${#held[@]})); then
        gpus=("--gres=gpu:${#held[@]}")
    elif [[ ! " $* " =~ \ --device[\ =](cpu|python)\  ]]; then
        [[ $(sinfo --noheader --partition "$SLURM_JOB_PARTITION" --format %G) != *gpu* ]] || requeue_with_a_gpu
        say "Slurm knows of no GPU in the partition $SLURM_JOB_PARTITION"
    fi
fi

signal=
trap 'signal=${signal:-USR1}' USR1 # the time limit is near
trap 'signal=TERM' TERM            # cancelled, preempted or requeued from outside: Slurm decides what follows
trap 'rm -rf "$secrets"' EXIT
make_secrets

# As settings, because `dask scheduler` refuses its --tls options together with --interface.
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$secrets/cert.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$secrets/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$secrets/key.pem"
done
export DASK_LOGGING__DISTRIBUTED=${DASK_LOGGING__DISTRIBUTED:-warning}
export DASK_DISTRIBUTED__DIAGNOSTICS__NVML=False # one lost GPU would keep the scheduler from starting
connect=(--scheduler-file "$secrets/scheduler.json")
interface=()
[[ -z ${GPUQUEUE_INTERFACE:-} ]] || interface=(--interface "$GPUQUEUE_INTERFACE")

say "attempt $((requeues + 1)), on $SLURM_JOB_NODELIST"
# HOSTNAME may be the login node's. The dashboard asks for no certificate, so it stays on loopback.
dask scheduler "${connect[@]}" "${interface[@]:---host=$(uname -n)}" --protocol tls --port 0 \
    --dashboard-address 127.0.0.1:0 &
scheduler=$!
# The job carries on without a node that fails.
srun --export ALL --ntasks "$SLURM_JOB_NUM_NODES" --ntasks-per-node 1 \
    --cpus-per-task "$SLURM_CPUS_PER_TASK" "${gpus[@]}" --no-kill --kill-on-bad-exit=0 --wait 0 \
    gpuqueue worker "${connect[@]}" "${interface[@]}" --connect-timeout-s 300 &
workers=$!
# A --checkpoint among the arguments comes later, and wins.
gpuqueue run "${connect[@]}" --connect-timeout-s 300 --checkpoint "$checkpoint" "$@" &
job=$!

# Until a signal, or the end of the job, the scheduler or the last worker.
[[ $signal ]] || wait -n || true
if [[ -z $signal ]] && kill -0 $job 2>/dev/null; then
    say "the scheduler or the workers ended before the job; stopping it"
fi
while kill -TERM $job 2>/dev/null; do
    wait $job || true # a signal ends this wait too
done
status=0
wait $job || status=$?

# A signal to srun itself would kill the workers, and fill the log with errors. They get 10 s to leave first.
scancel --quiet --signal TERM "$SLURM_JOB_ID" || true
timeout 10 tail --pid $workers --sleep-interval 0.1 --follow /dev/null || true
kill -TERM $scheduler $workers 2>/dev/null || true
wait || true

if ((status == 0)); then
    rm -rf "$checkpoint"
elif [[ $signal == USR1 ]] && ((status == RESUMABLE || status == ENDED_BY_SIGTERM)); then
    if ((requeues < ${GPUQUEUE_MAX_REQUEUES:-100})); then
        say "the time limit is near; requeueing"
        rm -rf "$secrets"
        scontrol requeue "$SLURM_JOB_ID" && exit $status
    else
        say "giving up after $requeues requeues; ask for more --time, or raise GPUQUEUE_MAX_REQUEUES"
    fi
fi
if [[ -d $checkpoint ]]; then
    say "unless Slurm requeues this job, resume it by submitting it again with --checkpoint $checkpoint"
fi
exit $status
