#!/usr/bin/env bash
# usage: make_deb.sh BUILD OUTPUT_FOLDER
#
# Makes cameo_VERSION_ARCH.deb of a meson folder that has been built with the prefix /usr, and prints
# its path. DEBFULLNAME and DEBEMAIL name the maintainer, and SOURCE_DATE_EPOCH dates the files.
set -euo pipefail
umask 022

build=$(readlink -f "$1") output=$(readlink -f "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The dpkg tools expect this layout.
stage=debian/cameo
mkdir -p $stage/DEBIAN
printf 'Source: cameo\n\nPackage: cameo\nArchitecture: any\n' >debian/control
meson install -C "$build" --no-rebuild --quiet --destdir "$work/$stage" >&2

architecture=$(dpkg --print-architecture)
libraries=$stage/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
version=$(sed -n 's/^Version: //p' "$libraries/pkgconfig/cameo.pc")
maintainer="${DEBFULLNAME:-The Cameo authors} <${DEBEMAIL:-cameo@example.invalid}>"

strip --strip-unneeded --remove-section=.comment $stage/usr/bin/cameo "$libraries"/*.so.*.*
strip --strip-debug --enable-deterministic-archives "$libraries"/*.a
chmod 644 "$libraries"/*.so.*.*
gzip -9n $stage/usr/share/man/man1/cameo.1
mv $stage/usr/share/doc/cameo/{LICENSE,copyright}
mv $stage/usr/share/zsh/{site-functions,vendor-completions}
gzip -9n >$stage/usr/share/doc/cameo/changelog.gz <<END
cameo ($version) unstable; urgency=medium

  * Cameo $version; CHANGELOG.md says what it offers.

 -- $maintainer  $(date --utc --rfc-email --date="@${SOURCE_DATE_EPOCH:-$(date +%s)}")
END

echo 'activate-noawait ldconfig' >$stage/DEBIAN/triggers
for library in "$libraries"/*.so; do
    echo "$(basename "$library" .so) ${version%%.*} cameo (>= $version)"
done >$stage/DEBIAN/shlibs

# The packages of the shared libraries that these files load.
loaded_by() {
    dpkg-shlibdeps -O -xcameo --warnings=0 "$@" | sed 's/^shlibs:Depends=//'
}

# pkg-config gives no flags at all unless it finds the static library's dependencies too. Any
# flavour of OpenBLAS will do.
development=libopenblas-dev
for module in $(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config --print-requires-private cameo); do
    [[ $module == openblas ]] && continue
    owner=$(dpkg-query --search "*/pkgconfig/$module.pc")
    development+=", ${owner%%:*}"
done

depends=$(loaded_by $stage/usr/bin/cameo "$libraries/libcameo.so.$version")
suggests=mesa-vulkan-drivers
if [[ -e $libraries/libcameo-mpi.so ]]; then
    suggests+=", $(loaded_by -xlibc6 "$libraries/libcameo-mpi.so.$version"), openmpi-bin"
fi

cat >$stage/DEBIAN/control <<END
Package: cameo
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size $stage/usr | cut -f1)
Depends: $depends, $development
Recommends: libvulkan1
Suggests: $suggests
Section: science
Priority: optional
Description: neural networks in C, and a runtime for ONNX models
 Cameo trains neural networks on a CPU, or on a GPU through Vulkan. It exports
 them as ONNX, and runs and fine-tunes ONNX files. This package has the cameo
 command, the shared and static libraries, and their headers.
END
(cd $stage && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

package=$output/cameo_${version}_$architecture.deb
dpkg-deb --root-owner-group --build $stage "$package" >/dev/null
echo "$package"
