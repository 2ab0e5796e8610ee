#!/usr/bin/env bash
# Packs Fashion-MNIST, serves it from nginx on loopback, and trains on two processes in two ways.
# usage: demo.sh BUILD_FOLDER
set -euo pipefail
bin=$(realpath "$1")/bin
work=$(realpath "$1")/demo
mkdir -p "$work/shards"
trap 'jobs -p | xargs -r kill 2>/dev/null' EXIT

listening() { (: </dev/tcp/127.0.0.1/"$1") 2>/dev/null; }

# Below the range that the kernel hands out to clients.
free_port() {
  local port=$((20000 + RANDOM % 10000))
  while listening "$port"; do port=$((port + 1)); done
  echo "$port"
}

if [[ ! -e $work/shards/test-1.tar ]]; then
  echo "Packing Fashion-MNIST into $work/shards"
  "$bin/pack_fashion_mnist" "${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}" "$work/shards"
fi

port=$(free_port)
cat >"$work/nginx.conf" <<CONF
daemon off; master_process off; pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:$port; root shards; }
}
CONF
PATH=$PATH:/usr/sbin nginx -p "$work" -c nginx.conf -e stderr &
until listening "$port"; do
  kill -0 $!
  sleep 0.1
done
export no_proxy=127.0.0.1
shards="http://127.0.0.1:$port/train-{0..6}.tar"

train_two_ranks() {
  local rank ranks=() master_port
  master_port=$(free_port)
  for rank in 0 1; do
    RANK=$rank WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$master_port OMP_NUM_THREADS=1 \
      "$bin/train" "$shards" --test "http://127.0.0.1:$port/test-{0..1}.tar" "$@" >"$work/rank$rank.txt" &
    ranks+=($!)
  done
  for rank in "${ranks[@]}"; do wait "$rank"; done
  cat "$work"/rank[01].txt
  if [[ $(grep -ho 'hash [0-9a-f]*' "$work"/rank[01].txt | uniq | wc -l) != 1 ]]; then
    echo "The ranks ended with different parameters." >&2
    exit 1
  fi
}

printf '\n== Whole shards for each rank, under Join\n'
"$bin/wds" plan "$shards" --world-size 2 --batch 64 --split shards --shuffle 1000 --seed 42 | sed -n 1,5p
train_two_ranks --split shards

printf '\n== Resampled shards, with epochs of 750 steps\n'
train_two_ranks --split resample --steps 750 --epochs 2
