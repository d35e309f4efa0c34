#!/usr/bin/env bash
# Wraps a built agent as a Debian package and a tarball. cross/build.sh calls it.
#
# usage: cross/package.sh BINARY MANUALS VERSION ARCHITECTURE OUTPUT_FOLDER
set -euo pipefail
readonly binary=$1 manuals=$2 version=$3 architecture=$4 output=$5
source=$(dirname "$0")/..
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$source" log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

name=rooivalk-agent-$version-$architecture
install -D "$binary" "$stage/$name/rooivalk-agent"
cp -r "$source"/{README.md,CHANGELOG.md,LICENSE-APACHE,LICENSE-MIT,config,systemd,docs} "$manuals"/* "$stage/$name"
tar --create --gzip --owner=0 --group=0 --sort=name --mtime="@$SOURCE_DATE_EPOCH" \
  --file "$output/$name.tar.gz" --directory "$stage" "$name"

root=$stage/deb
doc=usr/share/doc/rooivalk-agent
# put FOLDER FILE...
put() { install -D --mode=644 --target-directory "$root/$1" "${@:2}"; }

install -D "$binary" "$root/usr/bin/rooivalk-agent"
put lib/systemd/system "$source/systemd/rooivalk-agent.service"
put lib/udev/rules.d "$source/systemd/60-rooivalk-agent.rules"
put usr/share/rooivalk-agent "$source/systemd/radio.conf"
put usr/share/man/man1 "$manuals"/man/*.1
put usr/share/zsh/vendor-completions "$manuals/completions/_rooivalk-agent"
put usr/share/fish/vendor_completions.d "$manuals/completions/rooivalk-agent.fish"
install -D --mode=644 "$manuals/completions/rooivalk-agent.bash" "$root/usr/share/bash-completion/completions/rooivalk-agent"
put "$doc" "$source"/docs/*.md "$source/cross/debian/copyright" "$source/CHANGELOG.md"
maintainer=$(sed -n 's/^Maintainer: //p' "$source/cross/debian/control")
printf 'rooivalk-agent (%s) stable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' \
  "$version" "$maintainer" "$(date --utc --rfc-email --date "@$SOURCE_DATE_EPOCH")" >"$root/$doc/changelog"
gzip -9n "$root/$doc/changelog" "$root"/usr/share/man/man1/*

# With its names commented out, the example cannot start a node that reports as someone else.
mkdir -p "$root/etc/rooivalk"
sed -E 's/^(site_id|node_id|url) =/# &/' "$source/config/agent.example.toml" >"$root/etc/rooivalk/agent.toml"

install -D --target-directory "$root/DEBIAN" "$source"/cross/debian/{postinst,prerm,postrm}
echo /etc/rooivalk/agent.toml >"$root/DEBIAN/conffiles"
(cd "$root" && find usr lib -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" \
  "$source/cross/debian/control" >"$root/DEBIAN/control"
# Debian 11 and JetPack 5 cannot unpack zstd.
dpkg-deb --root-owner-group -Zxz --build "$root" "$output/rooivalk-agent_${version}_$architecture.deb"
