#!/usr/bin/env bash
# Unpacks Debian's packages for another architecture into a folder. It keeps apt's lists in that folder too,
# so it needs no root and changes nothing that is installed.
# usage: debian_sysroot.sh FOLDER ARCHITECTURE PACKAGE...
set -euo pipefail
folder=$1
architecture=$2
shift 2
[[ $(cat "$folder/packages" 2>/dev/null) == "$*" ]] && exit

rm -rf "$folder"
mkdir -p "$folder"/apt/{lists,archives}/partial "$folder/usr/lib"
ln -s usr/lib "$folder/lib"
touch "$folder/apt/status"
apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o Debug::NoLocking=1
  -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$folder/apt" -o "Dir::State::status=$folder/apt/status" -o "Dir::Cache=$folder/apt")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends "$@"
for package in "$folder"/apt/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$folder"
done
rm -r "$folder/apt"

# An absolute link would lead to this machine's own files.
find "$folder" -type l -lname '/*' | while read -r link; do
  ln -sfn "$folder$(readlink "$link")" "$link"
done
echo "$*" >"$folder/packages"
