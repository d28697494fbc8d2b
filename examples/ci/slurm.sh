#!/usr/bin/env bash
# Runs opjudge as a Slurm job array, merges the shards, and exits as one whole run would.
#
#     SBATCH_GRES=gpu:1 ./slurm.sh 8 results --backend cpu,cuda --known known-failures.json
#
# The arguments are the number of shards, a folder that all nodes share, and those of `opjudge run`.
# sbatch takes the partition, the account and the GPUs from its SBATCH_* variables.

#SBATCH --job-name=opjudge
#SBATCH --time=1:00:00

set -euo pipefail

if [[ ${1:-} == --task ]]; then
    exec opjudge run "${@:3}" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
        --json "$2/shard-$SLURM_ARRAY_TASK_ID.json"
fi

shards=${1:?the number of shards} folder=${2:?a folder for the reports}
mkdir -p "$folder"
rm -f "$folder"/shard-*.json

# A task with a finding fails, and so may one that Slurm ends. The merge tells them apart.
sbatch --wait --array="1-$shards" --cpus-per-task="${CPUS:-4}" --output="$folder/shard-%a.log" \
    "$0" --task "$folder" "${@:3}" || true
opjudge merge "$folder"/shard-*.json --json "$folder/report.json" --junit "$folder/junit.xml" \
    --html "$folder/report.html"
