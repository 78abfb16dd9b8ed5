#!/bin/sh
# Installs the bootstrap credential of one host. This file contains its token.
# Usage: ssh USER@HOST sudo sh < install.sh

# write_file PATH MODE CONTENTS. printf is a builtin, so no process has the token as an argument.
write_file() {
    (umask 022 && mkdir -p "${1%/*}")
    rm -f "$1.tmp"
    (umask 077 && printf %s "$3" >"$1.tmp")
    chmod "$2" "$1.tmp"
    mv -f "$1.tmp" "$1"
}

install_credential() {
    set -eu
    [ "$(id -u)" = 0 ] || { echo "install.sh must run as root" >&2; exit 1; }
    # FILES
    systemctl daemon-reload
    if ! systemctl cat kubelet.service >/dev/null 2>&1; then
        echo "Installed the credential. There is no kubelet.service yet to use it."
        return
    fi
    systemctl start kubelet-host-credential.service
    # A kubelet reads its bootstrap kubeconfig at start-up, and only without a valid certificate.
    certificate=/var/lib/kubelet/pki/kubelet-client-current.pem
    openssl x509 -checkend 0 -in $certificate >/dev/null 2>&1 || systemctl try-restart kubelet.service
    echo "Installed the credential."
}

# Last, so that a truncated copy of this file does nothing.
install_credential
