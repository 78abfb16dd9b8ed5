# Sourced from the project's root. Puts etcd, helm and the Kubernetes programs on PATH: from KUBEBUILDER_ASSETS, from
# PATH itself, or else from conda-forge into the build directory.

programs=${CARGO_TARGET_DIR:-$PWD/target}/kubernetes
export PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:/usr/sbin:/sbin:$programs/bin

for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubeadm kubelet kubectl helm; do
    command -v $program >/dev/null && continue
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "$program is missing, and there is no micromamba, mamba or conda to install it with" >&2
    elif ! "$installer" create --yes --quiet --prefix "$programs" --override-channels --channel conda-forge \
        kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd; then
        echo "$program is missing, and $installer could not install it" >&2
    fi
    break
done
