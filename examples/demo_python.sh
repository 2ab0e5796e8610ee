#!/usr/bin/env bash
# Packs Fashion-MNIST, and trains on two ranks under torchrun.
# usage: demo_python.sh PYTHON WORK_FOLDER
set -euo pipefail
python=$1
shards=$2/shards
examples=$(dirname "$0")

if [[ ! -e $shards/test-1.tar ]]; then
  echo "Packing Fashion-MNIST into $shards"
  "$python" "$examples/pack_fashion_mnist.py" "${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}" "$shards"
fi
echo "Training for two epochs on two ranks, with torchvision's random crop and flip"
OMP_NUM_THREADS=1 "$python" -m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 \
  --local-addr 127.0.0.1 "$examples/train.py" "$shards/train-*.tar" --test "$shards/test-*.tar"
