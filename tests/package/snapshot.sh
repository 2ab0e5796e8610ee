#!/usr/bin/env bash
# Makes a git repository of the checkout's files as they are now, committed or not.
# usage: snapshot.sh NEW_FOLDER
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
mkdir "$1"
git -C "$checkout" ls-files -z --cached --others --exclude-standard |
  tar -C "$checkout" --null --ignore-failed-read -T - -c | tar -C "$1" -x
git -C "$1" init --quiet --initial-branch=main
git -C "$1" add --all
git -C "$1" -c user.name=check -c user.email=check@localhost commit --quiet --message "The working tree"
