#!/usr/bin/env bash
# Runs everything that needs a GPU, without Ray. Run again, it resumes.
#
#   tools/run_gpu_suite.sh OUTPUT_DIRECTORY [STEP]...
#
# checks       the tests marked gpu
# checkpoints  trains diffusion, segmenter and checker into OUTPUT_DIRECTORY/runs
# dream360     trains that checkpoint; PANORAMAS names a directory of CC0 panoramas
# install      copies the trained checkpoints into the package
# measure      the fidelity and verification benchmarks of the installed checkpoints
# transfer     the transfer benchmark; CITYSCAPES names its directory
#
# MINUTES limits the longest training stage, and the others in proportion. SMOKE=1 runs tiny sizes, also on a CPU.
set -euo pipefail
mkdir -p "$1/runs"
output=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
export OMP_NUM_THREADS=1 PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
perceptual=timm/resnet18.a1_in1k
smoke=${SMOKE:-}

run_cli() { python -c 'from scenario_gen.cli.main import app; app()' "$@"; }

generate_dataset() {  # NAME SCENARIO [OPTION]...
  run_cli generate "$2" -o "$output/$1" --executor local --workers "$(nproc)" "${@:3}" \
    ${smoke:+--samples 2 --set conditions.time=day --set conditions.weather=clear}
}

train_model() {  # NAME RECIPE STAGE:FRACTION_OF_MINUTES,... [KEY=VALUE]...
  local options=(--set "cache=$output/cache") stage setting
  for stage in ${3//,/ }; do
    local key=stages.${stage%:*}
    if [ -n "${MINUTES:-}" ]; then options+=(--set "$key.minutes=$(python -c "print($MINUTES * ${stage#*:})")"); fi
    if [ -n "$smoke" ]; then
      for setting in steps=2 batch=2 crop_px=64 compile=false; do options+=(--set "$key.$setting"); done
    fi
  done
  for setting in "${@:4}"; do options+=(--set "$setting"); done
  run_cli train "$2" -o "$output/runs/$1" --processes 1 "${options[@]}" 2>> "$output/runs/$1.log"
}

run_checks() { SCENARIO_GEN_TEST_DEVICE=${smoke:+cpu} python -m pytest -m gpu tests/gpu; }

run_checkpoints() {
  generate_dataset raytrace diffusion-training
  train_model segmenter checker-compact checker:0.8 "dataset=$output/raytrace" &
  local segmenter_pid=$!
  train_model diffusion diffusion-compact decoder:0.12,denoiser:1,distillation:0.15 \
    "dataset=$output/raytrace" "perceptual=$perceptual"
  wait "$segmenter_pid"
  # The checker continues from the segmenter, with the images that it will verify.
  local seed=1002 renderer
  for renderer in syntheocc-fe mivifi; do
    generate_dataset "$renderer" diffusion-training --seed $((seed++)) --samples 200 \
      --set "renderer={name: $renderer, checkpoint: $output/runs/diffusion, verify: false}"
  done
  train_model checker checker-compact checker:0.15 "init=$output/runs/segmenter" "shares=[2, 3, 3]" \
    "dataset=[$output/raytrace, $output/syntheocc-fe, $output/mivifi]" stages.checker.learning_rate=7e-4
}

run_dream360() {
  generate_dataset panoramas panorama-training
  train_model dream360 dream360-compact target:1,condition:0.2,transformer:0.6,refinement:0.5 \
    "dataset=[$output/panoramas, $PANORAMAS]" "perceptual=$perceptual"
}

run_install() {
  local directory
  for directory in "$output"/runs/*/; do
    cp "$directory"{config.json,model.safetensors} "scenario_gen/bundled/checkpoints/$(basename "$directory")"
  done
}

run_measure() {
  local scene_count=${smoke:+1}
  python -m benchmarks.fidelity "${scene_count:-20}" | tee "$output/fidelity.txt"
  python -m benchmarks.verification 7000 "${scene_count:-40}" | tee "$output/verification.txt"
}

run_transfer() {
  python -m benchmarks.transfer "$CITYSCAPES" "$output/transfer" ${smoke:+--images 4 --steps 2} | tee "$output/transfer.txt"
}

if [ $# -eq 0 ]; then set -- checks checkpoints dream360 install measure transfer; fi
for step in "$@"; do
  echo "$(date +%T) $step"
  "run_$step"
done
